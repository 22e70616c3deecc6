%% The functions of signals.cpp.
-module(signals).
-export([load/1, raise_forever/0, raise_some/0, counts/0]).

load(Path) -> erlang:load_nif(Path, 0).

raise_forever() ->
    ?MODULE:raise_some(),
    raise_forever().

raise_some() -> erlang:nif_error(not_loaded).
counts() -> erlang:nif_error(not_loaded).
