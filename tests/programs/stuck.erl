%% Processes that get stuck in the NIFs of stuck.cpp.
-module(stuck).
-export([load/1, start/2, jam/0, enter/1]).
-export([spin/0, block/0, dirty_spin/0, dirty_block/0, crash/0]).

load(Path) -> erlang:load_nif(Path, 0).

%% The process is registered under the name of its NIF.
start(Nif, Scheduler) ->
    spawn_opt(?MODULE, enter, [Nif], [{scheduler, Scheduler}]).

enter(Nif) ->
    register(Nif, self()),
    {returned, call(Nif)}.

call(Nif) ->
    {returned, ?MODULE:Nif()}. % call

%% Takes both normal schedulers. `block` is left with 300 messages, and signals between them.
jam() ->
    Jam = fun() ->
        receive go -> ok end,
        Blocked = start(block, 2),
        until_running(Blocked),
        [begin monitor(process, Blocked), Blocked ! N end || N <- lists:seq(1, 100)],
        Asker = spawn_opt(fun() -> process_info(Blocked, messages) end, [{scheduler, 1}]),
        until(fun() -> process_info(Asker, status) =:= {status, waiting} end),
        [Blocked ! N || N <- lists:seq(1, 200)],
        start(spin, 1)
    end,
    erlang:send_after(100, spawn_opt(Jam, [{scheduler, 1}]), go),
    ok.

until_running(Pid) ->
    until(fun() -> whereis(block) =:= Pid end),
    spend(erlang:monotonic_time(millisecond) + 100).

%% Without a timer, which could belong to the scheduler that is stuck.
spend(Until) -> until(fun() -> erlang:monotonic_time(millisecond) > Until end).

until(Holds) -> Holds() orelse (erlang:yield() andalso until(Holds)).

spin() -> erlang:nif_error(not_loaded).
block() -> erlang:nif_error(not_loaded).
dirty_spin() -> erlang:nif_error(not_loaded).
dirty_block() -> erlang:nif_error(not_loaded).
crash() -> erlang:nif_error(not_loaded).
