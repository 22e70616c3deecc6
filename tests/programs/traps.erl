%% Code that misleads a simple stack scan. Each exported function runs for ever.
-module(traps).
-export([wide/0, stale/0, compare/0, lines/0, catching/0, switch/0, deep/2, id/1]).

-define(TEN(X, N), X(N), X(N + 1), X(N + 2), X(N + 3), X(N + 4), X(N + 5), X(N + 6), X(N + 7), X(N + 8), X(N + 9)).
-define(OPAQUE(N), ?MODULE:id(N)).
-define(MIX(N), ((N) * 7919 rem 1013)).

id(Value) -> Value.

forever(Work, Round) ->
    erlang:bump_reductions(Round rem 13 + 1),
    repeat(Work, 50),
    forever(Work, Round + 1).

repeat(_, 0) -> ok;
repeat(Work, Left) ->
    Work(Left),
    repeat(Work, Left - 1).

spin(0, Sum) -> Sum;
spin(Left, Sum) -> spin(Left - 1, (Sum * 31 + Left) rem 4001).

%% Forty values live across a call.
wide() -> forever(fun wide_frame/1, 0).

wide_frame(N) ->
    {?TEN(?OPAQUE, N), ?TEN(?OPAQUE, N + 10), ?TEN(?OPAQUE, N + 20), ?TEN(?OPAQUE, N + 30), spin(2000, N)}.

%% litter/1 leaves return addresses where slow_to_fill/1 then makes its frame.
stale() -> forever(fun litter_then_fill/1, 0).

litter_then_fill(N) ->
    litter(12),
    slow_to_fill(?OPAQUE(N)),
    ok.

litter(0) -> 0;
litter(Depth) when Depth rem 2 =:= 0 -> 1 + litter(Depth - 1);
litter(Depth) -> 2 + litter(Depth - 1).

slow_to_fill(N) ->
    Values = {?TEN(?MIX, N), ?TEN(?MIX, N + 10)},
    {A, B, C, D, E, F, G, H, I, J, K, L, M, O, P, Q, R, S, T, U} = Values,
    ?OPAQUE(N),
    A + B + C + D + E + F + G + H + I + J + K + L + M + O + P + Q + R + S + T + U.

%% Comparisons call shared code, and through it C, without aligning the return address.
compare() ->
    {Left, Right} = {lists:seq(1, 100), lists:seq(1, 99) ++ [0]},
    forever(fun(N) -> {compare(Left, Right, N)} end, 0).

compare(Left, Right, N) ->
    First = Left < Right,
    Second = {N, Left} >= {N, Right},
    Third = [Left] =< [Right],
    Fourth = Left == Right,
    {First, Second, Third, Fourth, Left =:= Right, max({Left}, {Right})}.

%% The next line starts right at each return address.
lines() -> forever(fun adjacent_lines/1, 0).

adjacent_lines(N) ->
    Result =
        step(
            step(
                step(
                    step(N)
                )
            )
        ),
    {Result}.

step(N) -> spin(200, N).

%% No jump leads to the handler, in which the time goes.
catching() -> forever(fun handle/1, 0).

handle(N) ->
    try
        throw(?OPAQUE(N))
    catch
        Thrown ->
            Values = {?TEN(?MIX, Thrown), ?TEN(?MIX, Thrown + 10), ?TEN(?MIX, Thrown + 20)},
            {?OPAQUE(Values), spin(20, N), N}
    end.

%% Only a jump table leads to the clauses.
switch() -> forever(fun switch/1, 0).

switch(N) ->
    case ?OPAQUE(N) rem 6 of
        0 -> switch_again({?TEN(?MIX, N)});
        1 -> error_unless(N > 0, {?TEN(?MIX, N + 1)});
        2 -> {?OPAQUE(N), ?TEN(?MIX, N + 2)};
        3 -> {?TEN(?MIX, N + 3)};
        4 -> {?TEN(?MIX, N + 4), ?OPAQUE(N)};
        5 -> {?TEN(?MIX, N + 5)}
    end.

switch_again(Values) -> {Values}.

error_unless(true, Value) -> Value;
error_unless(false, Value) -> error(Value).

%% Two functions that call each other have distinct return addresses; one alone has not.
deep(Depth, mutual) -> {ping(Depth)};
deep(Depth, direct) -> {descend(Depth)}.

ping(0) -> at_bottom();
ping(Depth) -> 1 + pong(Depth - 1).

pong(Depth) -> 1 + ping(Depth - 1).

descend(0) -> at_bottom();
descend(Depth) -> 1 + descend(Depth - 1).

at_bottom() ->
    case spin(100000, ?OPAQUE(1)) of
        -1 -> 0;
        _ -> at_bottom()
    end.
