%% Processes that wait for others. Each planted one is registered under the name of its case.
-module(waits).
-export([local/0, remote/1, flood/2, ring/2, in_turn/0, bottleneck/2, long_poll/1, requests/0]).
-export([starting_child/0, pester/1, spin/1, take_all_schedulers/0]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2]).

%% Each case with whom it waits for, which is null for none.
local() ->
    Deaf = deaf(),
    register(deaf, Deaf),
    Many = fun(Count) ->
        Add = fun(N, All) -> gen_server:send_request(Deaf, job, N, All) end,
        lists:foldl(Add, gen_server:reqids_new(), lists:seq(1, Count))
    end,
    ForDeaf = [
        {call, fun() -> gen_server:call(Deaf, {secret_job, 1}, infinity) end},
        {call_with_timeout, fun() -> gen_server:call(Deaf, secret_atom, 1000000) end},
        {call_by_name, fun() -> gen_server:call(deaf, {secret_job, 1, 2}, infinity) end},
        {call_among_monitors, fun() -> bystanders(500), gen_server:call(Deaf, job, infinity) end},
        {statem_call, fun() -> gen_statem:call(Deaf, {secret_event, 1}) end},
        {statem_call_with_timeout, fun() -> gen_statem:call(Deaf, {secret_event, 1}, 1000000) end},
        {event_call, fun() -> gen_event:call(Deaf, handler, job, infinity) end},
        {sys_call, fun() -> sys:get_state(Deaf, infinity) end},
        {stop, fun() -> gen_server:stop(Deaf) end},
        {wait_response, fun() -> gen_server:wait_response(gen_server:send_request(Deaf, job), infinity) end},
        {receive_response, fun() -> gen_server:receive_response(gen_server:send_request(Deaf, job), infinity) end},
        {few_responses, fun() -> gen_server:receive_response(Many(3), infinity, true) end},
        {many_responses, fun() -> gen_server:wait_response(Many(500), infinity, true) end},
        {multi_call, fun() -> gen_server:multi_call([node()], deaf, job) end},
        {io_request, fun() -> io:format(Deaf, "text", []) end},
        {file_request, fun() -> file:read(Deaf, 1) end}
    ],
    ForChild = [
        {erpc_call, fun(Child) -> erpc:call(node(), Child, 1000000) end},
        {erpc_response, fun(Child) -> erpc:receive_response(erpc:send_request(node(), Child)) end},
        {erpc_multicall, fun(Child) -> erpc:multicall([node()], Child, 1000000) end},
        {rpc_call, fun(Child) -> rpc:call(node(), erlang, apply, [Child, []], 1000000) end},
        {start_link, fun(Child) -> gen_server:start_link(?MODULE, Child, []) end},
        {start, fun(Child) -> gen_server:start(?MODULE, Child, []) end}
    ],
    ForNobody = [
        {holds_a_monitor, fun() -> Ref = monitor(process, Deaf), receive never -> Ref end end},
        {has_a_request_out, fun() -> Id = gen_server:send_request(Deaf, job), timer:sleep(infinity), Id end}
    ],
    [{plant(Name, Wait), Deaf} || {Name, Wait} <- ForDeaf] ++
        [for_child(Name, Wait) || {Name, Wait} <- ForChild] ++
        [{plant(Name, Wait), null} || {Name, Wait} <- ForNobody] ++ ports().

for_child(Name, Wait) ->
    Parent = self(),
    plant(Name, fun() -> Wait(fun() -> Parent ! {child, self()}, timer:sleep(infinity) end) end),
    receive {child, Child} -> {Name, Child} end.

ports() ->
    Options = [binary, {active, false}, {ip, loopback}, {linger, {true, 0}}],
    Listen = fun() -> element(2, {ok, _} = gen_tcp:listen(0, Options)) end,
    Unread = Listen(),
    {ok, Number} = inet:port(Unread),
    Connect = fun() -> element(2, {ok, _} = gen_tcp:connect({127, 0, 0, 1}, Number, Options)) end,
    [Idle, Silent, Full] = [Listen(), Connect(), Connect()],
    {ok, Socket} = socket:open(inet, dgram),
    ok = socket:bind(Socket, #{family => inet, addr => loopback}),
    %% It reads nothing, and ends with the VM, when its output is closed.
    Program = open_port({spawn, "sh -c 'while echo; do sleep 1; done' 2>/dev/null"}, [binary]),
    Block = <<0:8000000>>,
    Cases = [
        {tcp_accept, Idle, fun() -> gen_tcp:accept(Idle) end},
        {tcp_recv, Silent, fun() -> gen_tcp:recv(Silent, 0) end},
        {tcp_send, Full, fun Loop() -> ok = gen_tcp:send(Full, Block), Loop() end},
        {busy_port, Program, fun Loop() -> port_command(Program, Block), Loop() end}
    ],
    [{plant(socket_recv, fun() -> socket:recv(Socket) end), socket}] ++
        [{plant(Name, Wait), list_to_binary(port_to_list(Port))} || {Name, Port, Wait} <- Cases].

%% Gives what starts the cases. They are for a node that is frozen by then.
remote(Node) ->
    Pid = erpc:call(Node, erlang, whereis, [rex]),
    Cases = [
        {remote_call, fun() -> gen_server:call(Pid, job, infinity) end},
        {remote_call_by_name, fun() -> gen_server:call({rex, Node}, job, infinity) end},
        {remote_erpc, fun() -> erpc:call(Node, erlang, self, []) end},
        {remote_multicall, fun() -> erpc:multicall([Node], erlang, self, []) end},
        {remote_io, fun() -> io:format(Pid, "text", []) end}
    ],
    fun() -> [plant(Name, Wait) || {Name, Wait} <- Cases] end.

flood(Node, Names) ->
    Block = <<0:800000>>,
    [plant(Name, fun Loop() -> {nobody, Node} ! Block, Loop() end) || Name <- Names].

%% Three servers that call each other, with 4, 3 and no callers behind them.
ring(Names = [First, Second, Third], Timeout) ->
    Pids = [server(Name) || Name <- Names],
    Call = fun(Next) -> fun() -> receive go -> {gen_server:call(Next, {secret_ring, 1}, Timeout)} end end end, % ring
    [gen_server:cast(Name, Call(Next)) || {Name, Next} <- lists:zip(Names, [Second, Third, First])],
    [Pid ! go || Pid <- Pids],
    [until(fun() -> is_calling(Pid) end) || Pid <- Pids],
    callers(First, 4),
    callers(Second, 3),
    Pids.

%% The supervisor waits for its child to start, which asks the supervisor.
starting_child() ->
    {ok, Supervisor} = supervisor:start_link(?MODULE, supervisor),
    Ask = fun() -> register(asking_child, self()), supervisor:which_children(Supervisor) end,
    spawn(fun() -> supervisor:start_child(Supervisor, #{id => child, start => {gen_server, start_link, [?MODULE, Ask, []]}}) end),
    until(fun() -> whereis(asking_child) =/= undefined andalso is_calling(whereis(asking_child)) end),
    [Supervisor, whereis(asking_child)].

%% Keeps waking a process.
pester(Pid) -> spawn(fun Loop() -> process_info(Pid, messages), erlang:yield(), Loop() end).

%% Pairs of servers of which one calls the other, and then the other way round. The pairs are far
%% apart in a sweep, which therefore sees each member at another moment.
in_turn() ->
    Firsts = [server(undefined) || _ <- lists:seq(1, 2)],
    bystanders(600),
    [turn(First, server(undefined)) || First <- Firsts],
    ok.

turn(From, To) ->
    gen_server:cast(From, fun() -> gen_server:call(To, fun() -> ok end, infinity), turn(To, From) end).

%% Callers of `front`, which waits for `back`, which takes its time.
bottleneck(Count, Milliseconds) ->
    [Front, Back] = [server(front), server(back)],
    Slow = fun() -> {timer:sleep(Milliseconds)} end, % slow
    Request = fun() -> {gen_server:call(Back, Slow, infinity)} end,
    Clients = [spawn(fun Loop() -> gen_server:call(Front, Request, infinity), Loop() end) || _ <- lists:seq(1, Count)],
    until(fun() -> element(2, process_info(Front, message_queue_len)) =:= Count - 1 end),
    [Front, Back, hd(Clients)].

%% A server that has taken its requests, to answer them some day.
long_poll(Count) ->
    Server = server(poller),
    callers(Server, Count),
    until(fun() -> is_resting(Server) andalso process_info(Server, message_queue_len) =:= {message_queue_len, 0} end),
    Server.

%% A client that spends its time in calls, 3 to 1 for two servers.
requests() ->
    Sleep = fun(Name, Time) -> gen_server:call(Name, fun() -> timer:sleep(Time) end) end,
    Servers = [server(slow_server), server(quick_server)],
    plant(client, fun Loop() -> Sleep(slow_server, 29), Sleep(quick_server, 9), Loop() end),
    Servers.

%% With 7 processes queued for a dirty scheduler, and 120 for a normal one. Nothing answers then.
take_all_schedulers() ->
    %% Loading a module takes a dirty scheduler too.
    code:ensure_loaded(timer),
    [spawn(stuck, dirty_block, []) || _ <- lists:seq(1, 9)],
    until(fun() -> lists:last(statistics(run_queue_lengths_all)) =:= 7 end),
    Last = fun() ->
        spawn_opt(stuck, block, [], [{scheduler, 2}]),
        [spawn_opt(erlang, self, [], [{scheduler, 1}]) || _ <- lists:seq(1, 120)],
        stuck:block()
    end,
    spawn_opt(Last, [{scheduler, 1}, {priority, max}]),
    timer:sleep(infinity).

spin(Count) -> [spawn_opt(fun Loop() -> Loop() end, [{scheduler, 1}]) || _ <- lists:seq(1, Count)], ok.

callers(Server, Count) ->
    Pids = [spawn(gen_server, call, [Server, later, infinity]) || _ <- lists:seq(1, Count)],
    [until(fun() -> is_calling(Pid) end) || Pid <- Pids].

is_calling(Pid) -> is_resting(Pid) andalso process_info(Pid, current_function) =:= {current_function, {gen, do_call, 4}}.

is_resting(Pid) -> lists:member(element(2, process_info(Pid, status)), [waiting, suspended]).

until(Holds) -> Holds() orelse begin timer:sleep(1), until(Holds) end.

plant(Name, Wait) ->
    register(Name, spawn(fun() -> {Wait()} end)),
    Name.

deaf() -> spawn(timer, sleep, [infinity]).

bystanders(Count) -> [monitor(process, deaf()) || _ <- lists:seq(1, Count)].

server(Name) ->
    {ok, Pid} = gen_server:start(?MODULE, fun() -> ok end, []),
    Name =:= undefined orelse register(Name, Pid),
    Pid.

init(supervisor) -> {ok, {#{}, []}};
init(Begin) -> {ok, Begin()}.

handle_call(later, _, State) -> {noreply, State};
handle_call(Work, _, State) -> {reply, Work(), State}.

handle_cast(Work, State) -> Work(), {noreply, State}.

handle_info(_, State) -> {noreply, State}.
