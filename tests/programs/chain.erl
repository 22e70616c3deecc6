%% A known call chain, with two call sites in each of its links.
-module(chain).
-export([run/0, root/1]).

run() -> forever(0).

forever(Round) ->
    %% So that the process is not always scheduled out at the same points.
    erlang:bump_reductions(Round rem 13 + 1),
    root(Round),
    forever(Round + 1).

root(N) ->
    First = middle(N),
    Second = middle(First),
    First + Second.

middle(N) ->
    First = loop(300, N),
    Second = loop(300, First),
    (First + Second) band 255.

loop(0, Sum) -> Sum;
loop(Left, Sum) -> loop(Left - 1, leaf(Sum + Left)).

%% It has no frame, so its return address is in slot 0.
leaf(N) ->
    A = (N * 31 + 7) rem 1009,
    B = (A * A + N) rem 2003,
    (B * 17 + A) rem 4001.
