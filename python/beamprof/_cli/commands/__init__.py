"""One module per command, with ``add_parser(commands)`` and ``run(options, command)``."""
