%% Erlang processes to tell apart.
-module(crowd).
-behaviour(gen_server).
-export([server/1, labelled/1, in_ratio/1, idle/1, stream/1, worker/1, big_map/0, churn/0, light/0, port/0]).
-export([init/1, handle_call/3, handle_cast/2]).

spin(0, Sum) -> Sum;
spin(Left, Sum) -> spin(Left - 1, (Sum * 31 + Left) rem 4001).

spin_for_ever() ->
    spin(100000, 0),
    spin_for_ever().

server(Name) ->
    {ok, Pid} = gen_server:start({local, Name}, ?MODULE, [], []),
    gen_server:cast(Pid, spin),
    Pid.

init([]) -> {ok, none}.
handle_cast(spin, _) -> spin_for_ever().
handle_call({spin, Rounds}, _, State) -> {reply, spin(Rounds, 0), State}.

%% The other keys make the dictionary grow, and collide with the label's.
labelled(Label) ->
    proc_lib:spawn(fun() ->
        [put({key, N}, N) || N <- lists:seq(1, 300)],
        put('$process_label', Label),
        spin_for_ever()
    end).

%% Gives each named server that many equal pieces of work per round.
in_ratio(Shares) ->
    [{ok, _} = gen_server:start_link({local, Name}, ?MODULE, [], []) || {Name, _} <- Shares],
    deal([Name || {Name, Share} <- Shares, _ <- lists:seq(1, Share)]).

deal(Names) ->
    [gen_server:call(Name, {spin, 30011}) || Name <- Names],
    deal(Names).

idle(Count) ->
    length([proc_lib:spawn(timer, sleep, [infinity]) || _ <- lists:seq(1, Count)]).

%% One worker after another, each of which lives for so many microseconds.
stream(Microseconds) ->
    {_, Monitor} = proc_lib:spawn_opt(?MODULE, worker, [Microseconds], [monitor]),
    receive
        {'DOWN', Monitor, _, _, normal} -> stream(Microseconds)
    end.

worker(Microseconds) -> work_until(erlang:monotonic_time(microsecond) + Microseconds).

work_until(End) ->
    _ = lists:reverse(lists:seq(1, spin(500, 0) rem 7 + 200)),
    erlang:monotonic_time(microsecond) < End andalso work_until(End).

big_map() ->
    Map = maps:from_keys(lists:seq(1, 1000000), value),
    register(map_owner, self()),
    collect(Map).

collect(Map) ->
    erlang:garbage_collect(),
    collect(Map).

%% Makes garbage beside a live heap, for collections that the VM itself decides on.
churn() ->
    process_flag(fullsweep_after, 0),
    churn([{N, float(N)} || N <- lists:seq(1, 5000)]).

churn(Live) ->
    %% Rounds of equal length would fall into step with the sampling clock.
    spin(rand:uniform(50000), 0),
    [_ | _] = lists:seq(1, rand:uniform(30000)),
    churn(lists:reverse([{N, F + 1} || {N, F} <- Live])).

%% Wakes up often, and does almost nothing. On two schedulers, as one may wait for I/O instead of
%% spinning.
light() ->
    [spawn_opt(fun doze/0, [link, {scheduler, Number}]) || Number <- [1, 2]],
    timer:sleep(infinity).

doze() ->
    receive after 1 -> spin(3000, 0) end,
    doze().

%% Sends data to itself over loopback, through the inet driver.
port() ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {ip, loopback}, {active, false}]),
    {ok, Number} = inet:port(Listener),
    {ok, Out} = gen_tcp:connect({127, 0, 0, 1}, Number, [binary]),
    {ok, In} = gen_tcp:accept(Listener),
    echo(Out, In, binary:copy(<<"x">>, 30000)).

echo(Out, In, Data) ->
    ok = gen_tcp:send(Out, Data),
    {ok, _} = gen_tcp:recv(In, byte_size(Data)),
    echo(Out, In, Data).
