%% Processes that hold a scheduler for long, and others that only seem to.
-module(stallers).
-export([plant/3, hash/1, collect/1, calm/0, yielder/0, scan/1]).
-compile(nowarn_deprecated_function).

%% So many calls of a function, each in a turn of its own.
plant(Count, {Module, Function}, Argument) ->
    {_, Monitor} = spawn_monitor(fun() ->
        register(rare, self()),
        [begin timer:sleep(rand:uniform(15)), call(Module, Function, Argument) end || _ <- lists:seq(1, Count)]
    end),
    receive {'DOWN', Monitor, _, _, normal} -> ok end.

call(Module, Function, Argument) -> {Module:Function(Argument)}. % call

%% The term is small, but has 2^Depth leaves.
hash(Depth) ->
    Shared = lists:foldl(fun(_, Term) -> {Term, Term} end, x, lists:seq(1, Depth)),
    {erlang:phash(Shared, 99)}. % hash

collect(Length) ->
    get(kept) =:= undefined andalso put(kept, [{It} || It <- lists:seq(1, Length)]),
    {garbage_collect()}.

%% A loop, a BIF that yields, and calls between processes.
calm() ->
    spawn_link(fun Spin() -> Spin() end),
    Term = lists:seq(1, 50000),
    spawn_link(fun Encode() -> binary_to_term(term_to_binary(Term)), Encode() end),
    {ok, Events} = gen_event:start_link(),
    fun Call() -> gen_event:which_handlers(Events), Call() end().

yielder() -> erlang:yield(), yielder().

%% Each receive skips all that it has been sent.
scan(Skipped) ->
    register(forwarder, self()),
    [self() ! {job, It} || It <- lists:seq(1, Skipped)],
    forward().

forward() ->
    self() ! ack,
    receive ack -> forward() end.
