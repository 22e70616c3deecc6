"""``beamprof agent``"""

from __future__ import annotations

import argparse
import dataclasses
import logging
from typing import Any

from beamprof import _native
from beamprof._agent.agent import Agent
from beamprof._agent.config import sources
from beamprof._agent.config.model import Config
from beamprof._cli import arguments, console
from beamprof._cli.job import Job
from beamprof._cli.signals import Signals
from beamprof._targets import target

_FLAGS = [setting for setting in dataclasses.fields(Config) if setting.metadata.get("flag")]


def add_parser(commands: argparse._SubParsersAction[arguments.Parser]) -> None:
    parser = commands.add_parser(
        "agent",
        help="profile continuously, to an OTLP receiver or a directory",
        description="Profile continuously, and export a profile every interval.",
        epilog="Flags win over BEAMPROF_* variables, those over OTEL_*, and those over the file. "
        "Headers, resource attributes and plugins have no flags.",
        usage="%(prog)s [options] [--pid PID | --node NAME | --all | -- COMMAND...]",
        allow_abbrev=False,
    )
    arguments.add_target(parser, default="the settings' target, or else every VM")
    parser.add_argument("-c", "--config", metavar="FILE", help="a TOML file of settings")
    for setting in _FLAGS:
        short = ["-r"] if setting.name == "rate" else []
        kind = setting.metadata["flag"]
        alone: dict[str, Any] = {"nargs": "?", "const": "true"} if kind == "BOOL" else {}
        parser.add_argument(*short, _flag(setting.name), metavar=kind, help=_help(setting), **alone)


def run(options: argparse.Namespace, command: list[str] | None) -> int:
    _native.keep_less_free_memory()
    log = logging.getLogger("beamprof")
    log.addHandler(_Console())
    log.setLevel(logging.INFO)
    config = Config.load(options.config, **_overrides(options, command))
    signals = Signals()
    job = None if command is None else Job(command, signals)
    agent = Agent(config, command=job)

    signals.catch(has_command=job is not None)
    with agent:
        names = " and ".join(agent.stats)
        console.say(f"exporting to {names} every {config.interval:g} s, at {config.rate} Hz")
        signals.wake_after(agent.wait)
        while not signals.received and not agent.wait(0):
            signals.sleep()
        if job is None:
            signals.give_up_at_another_ctrl_c()
    for name, stats in agent.stats.items():
        console.say(f"{name}: {stats.exported:,} samples exported, {stats.dropped:,} dropped")
    status = int(agent._has_lost_the_latest)
    return status if job is None else job.wait() or status


def _overrides(options: argparse.Namespace, command: list[str] | None) -> dict[str, Any]:
    overrides = {
        it.name: sources.parsed(it.metadata["parse"], value, _flag(it.name))
        for it in _FLAGS
        if (value := getattr(options, it.name)) is not None
    }
    targets = options.pid, options.node, options.all, command
    is_given = target.check_one("pids, a node, all VMs or a command", *targets)
    return overrides | {"pid": options.pid, "node": options.node} if is_given else overrides


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _help(setting: dataclasses.Field[Any]) -> str:
    about, default = str(setting.metadata["about"]), setting.default
    if setting.metadata["flag"] == "SIZE" and isinstance(default, int):
        return f"{about} (default: {default // 10**6}MB)"
    unit = "s" if setting.metadata["flag"] == "TIME" else ""
    return about if default is None else f"{about} (default: {str(default).lower()}{unit})"


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.say(record.getMessage())
