%% Atoms of over 64 bytes, and a file name outside Latin-1.
-module(odd_names).
-export([run/0]).
-file("源/ソース 𝛌.erl", 70000).

run() -> forever(0).

forever(Round) ->
    erlang:bump_reductions(Round rem 13 + 1),
    '長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前'(Round),
    forever(Round + 1).

'長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前長い名前'(N) ->
    {größe(N)}.

größe(N) ->
    {'a;b <i>\n\e[2J'(N)}.

'a;b <i>\n\e[2J'(N) ->
    {'Ωμέγα'(5000, N)}.

'Ωμέγα'(0, Sum) -> Sum;
'Ωμέγα'(Left, Sum) -> 'Ωμέγα'(Left - 1, (Sum * 31 + Left) rem 4001).
