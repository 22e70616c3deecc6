%% Processes whose time goes to known places, as they measure it themselves.
-module(waiter).
-behaviour(gen_server).
-export([three_to_one/0, half_busy/0, requests/0, request/0, times/1]).
-export([boss/1, brief/0, brief_wait/1]).
-export([init/1, handle_call/3, handle_cast/2]).

%% It waits 3 to 1: for a server, and in a receive of its own.
three_to_one() ->
    {ok, Server} = gen_server:start_link(?MODULE, [], []),
    alternate(client, fun() -> {ask(Server)} end, fun() -> {rest()} end).

half_busy() ->
    Work = fun() -> {work(erlang:monotonic_time(millisecond) + 16)} end,
    alternate(half_busy, Work, fun() -> {rest()} end).

alternate(Name, First, Second) ->
    register(Name, self()),
    ets:new(Name, [named_table]),
    ets:insert(Name, {times, 0, 0}),
    repeat(Name, First, Second).

repeat(Name, First, Second) ->
    Times = [element(1, timer:tc(Fun)) || Fun <- [First, Second]],
    ets:update_counter(Name, times, lists:zip([2, 3], Times)),
    repeat(Name, First, Second).

%% The microseconds that it has spent in each place.
times(Name) -> tl(tuple_to_list(hd(ets:lookup(Name, times)))).

ask(Server) -> {gen_server:call(Server, slow)}. % ask

%% A timeout ends a millisecond late.
rest() -> receive after 15 -> ok end. % rest

work(Until) ->
    chain:root(1),
    erlang:monotonic_time(millisecond) > Until orelse work(Until).

%% One short-lived process after another.
requests() ->
    {_, Monitor} = proc_lib:spawn_opt(?MODULE, request, [], [monitor]),
    receive {'DOWN', Monitor, _, _, _} -> requests() end.

request() -> {rest()}.

%% One worker is nearly always alive, for a fraction of a millisecond.
boss(Worker) ->
    {_, Monitor} =
        case Worker of
            brief -> spawn_monitor(?MODULE, brief, []);
            brief_wait -> spawn_monitor(?MODULE, brief_wait, [self()])
        end,
    serve(Monitor),
    boss(Worker).

serve(Monitor) ->
    receive
        {count_for, Worker} -> Worker ! count_down(300000), serve(Monitor);
        {'DOWN', Monitor, _, _, _} -> ok
    end.

brief() -> {count_down(300000)}.

brief_wait(Boss) -> Boss ! {count_for, self()}, receive _ -> ok end.

count_down(0) -> 0;
count_down(N) -> count_down(N - 1).

init([]) -> {ok, none}.
handle_call(slow, _, State) -> receive after 47 -> {reply, ok, State} end.
handle_cast(_, State) -> {noreply, State}.
