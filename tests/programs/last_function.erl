%% The compiler puts a comprehension after module_info, so here the time is in the last function.
-module(last_function).
-export([run/0]).

run() -> forever(lists:seq(1, 1000), 0).

forever(Numbers, Round) ->
    erlang:bump_reductions(Round rem 13 + 1),
    [N || N <- Numbers, (N * N + Round) rem 1009 rem 503 rem 251 < 0],
    forever(Numbers, Round + 1).
