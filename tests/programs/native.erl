%% The functions of native.cpp.
-module(native).
-export([hold/1, dirty_hold/1, nap/1]).
-export([load/1, burn/0, dirty/0, recurse/0, in_thread/0, in_handler/0]).

load(Path) -> erlang:load_nif(Path, 0).

burn() -> erlang:nif_error(not_loaded).
dirty() -> erlang:nif_error(not_loaded).
recurse() -> erlang:nif_error(not_loaded).
in_thread() -> erlang:nif_error(not_loaded).
in_handler() -> erlang:nif_error(not_loaded).
hold(_) -> erlang:nif_error(not_loaded).
dirty_hold(_) -> erlang:nif_error(not_loaded).
nap(_) -> erlang:nif_error(not_loaded).
