%% Processes in every state that a dump has to read, and what the VM itself says of them.
-module(zoo).
-export([populate/0, describe_later/1, crowd/1, sweep/0, churn/0, flood/1, wait/0, nest/1]).

populate() ->
    Secret = <<"a secret">>,
    [
        begin
            Options = [{message_queue_data, Data}],
            Ignoring = named([ignoring_, Data], fun wait/0, Options),
            [Ignoring ! {Secret, lists:seq(1, N)} || N <- lists:seq(1, 137)],
            Suspended = named([suspended_, Data], fun wait/0, Options),
            erlang:suspend_process(Suspended),
            [Suspended ! {Secret, lists:seq(1, N)} || N <- lists:seq(1, 59)]
        end
     || Data <- [on_heap, off_heap]
    ],
    named([hoarder], fun hoard/0, []),
    named([nested], fun() -> nest(20) end, []),
    named([sleeper], fun() -> erlang:hibernate(?MODULE, wait, []) end, []),
    named([labelled], fun() -> label({job, 7, <<"seven">>}) end, []),
    named(['odd\e[31m\nname'], fun() -> label(a_label) end, []),
    proc_lib:spawn(?MODULE, wait, []),
    {ok, _} = gen_event:start({local, events}),
    ok.

named(Parts, Fun, Options) ->
    Pid = spawn_opt(Fun, Options),
    register(list_to_atom(lists:concat(Parts)), Pid),
    Pid.

wait() -> receive never -> ok end. % wait

nest(0) -> {wait()};
nest(Depth) when Depth rem 2 =:= 0 -> {nest(Depth - 1)};
nest(Depth) -> [nest(Depth - 1)].

label(Label) ->
    put('$process_label', Label),
    [put(Key, Key) || Key <- lists:seq(1, 100)],
    wait().

%% Most of it ends up on the old heap.
hoard() ->
    put('$initial_call', {zoo, hoard, 0}),
    put(hoard, lists:seq(1, 200000)),
    [erlang:garbage_collect(self(), [{type, minor}]) || _ <- [1, 2]],
    wait().

crowd(Count) ->
    [proc_lib:spawn(?MODULE, wait, []) || _ <- lists:seq(1, Count)],
    ok.

%% Senders that contend for one mailbox make the VM give it parallel buffers.
flood(Each) ->
    Pid = named([flooded], fun wait/0, [{message_queue_data, off_heap}]),
    erlang:suspend_process(Pid),
    Send = fun() -> [Pid ! N || N <- lists:seq(1, Each)] end,
    Senders = [spawn_monitor(Send) || _ <- lists:seq(1, 8)],
    [receive {'DOWN', Monitor, _, _, _} -> ok end || {_, Monitor} <- Senders],
    ok.

%% Processes that collect garbage, exit and change their stacks all the time.
churn() ->
    Pong = spawn_link(fun Pong() -> receive From -> From ! pong, Pong() end end),
    register(pong, Pong),
    register(ping, spawn_link(fun Ping() -> Pong ! self(), receive pong -> Ping() end end)),
    [spawn_link(fun() -> grower(Kind) end) || Kind <- [left, right, left, right]],
    spawner().

spawner() ->
    Workers = [spawn_monitor(fun() -> brief() end) || _ <- lists:seq(1, 20)],
    [receive {'DOWN', Monitor, _, _, _} -> ok end || {_, Monitor} <- Workers],
    spawner().

brief() ->
    put('$process_label', {brief, [right]}),
    {right(300)}.

grower(Kind) ->
    put('$process_label', {grower, [Kind]}),
    case Kind of
        left -> left(3000);
        right -> right(3000)
    end,
    erlang:garbage_collect(),
    grower(Kind).

left(0) -> [];
left(N) -> [{N} | left(N - 1)].

right(0) -> [];
right(N) -> [{N} | right(N - 1)].

%% Writes a JSON file once nothing but the writer moves, so that a dump can follow it unchanged.
describe_later(Path) ->
    %% Loading code later would wake the code server.
    harness:json([describe(self()), io_lib:format("~0p", [{a, 7, <<"b">>}])]),
    spawn(fun() ->
        Pids = processes() -- [self()],
        Facts = once_steady(fun() -> lists:map(fun describe/1, Pids) end, none),
        %% Being asked for the rest costs a process a reduction.
        Count = fun(Pid) -> element(2, process_info(Pid, reductions)) end,
        Reductions = once_steady(fun() -> lists:map(Count, Pids) end, none),
        Json = harness:json(lists:zipwith(fun(It, Last) -> It ++ [Last] end, Facts, Reductions)),
        %% File operations are dirty jobs, which can wake the process that handles their signals.
        Arguments = ["-c", "cat > \"$0.part\" && mv \"$0.part\" \"$0\"", Path],
        port_command(open_port({spawn_executable, "/bin/sh"}, [{args, Arguments}]), Json)
    end).

once_steady(Ask, Before) ->
    receive after 50 -> ok end,
    case Ask() of
        Before -> Before;
        Now -> once_steady(Ask, Now)
    end.

describe(Pid) ->
    Keys = [
        registered_name, dictionary, initial_call, status, message_queue_len, total_heap_size,
        current_stacktrace, current_function
    ],
    [Name, Dictionary, Spawned, Status, Length, Words, Stack, Current] =
        [Value || {_, Value} <- process_info(Pid, Keys)],
    [
        Pid,
        if Name =:= [] -> null; true -> Name end,
        case lists:keyfind('$process_label', 1, Dictionary) of
            {_, Label} -> iolist_to_binary(io_lib:format("~0p", [Label]));
            false -> null
        end,
        harness:name(proplists:get_value('$initial_call', Dictionary, Spawned)),
        Status,
        Length,
        8 * Words,
        %% A hibernated process has no stack.
        [harness:frame(Frame) || Frame <- Stack] ++
            [[harness:name(Current), null, null] || Stack =:= []]
    ].

%% The longest mailbox, by asking every process for what a dump has of it.
sweep() ->
    Items = [
        message_queue_len, registered_name, label, initial_call, {dictionary, '$initial_call'},
        status, total_heap_size, reductions, current_stacktrace, memory, binary
    ],
    Infos = [process_info(Pid, Items) || Pid <- processes()],
    lists:max([Length || [{message_queue_len, Length} | _] <- Infos]).
