"""Places in the checkout."""

from pathlib import Path

TESTS = Path(__file__).parent.parent
CHECKOUT = TESTS.parent
FIXTURES = TESTS / "fixtures"
