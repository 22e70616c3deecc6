%% Holders of memory, leaks, and what the VM itself says of them.
-module(holders).
-export([variety/0, incident/1, leaks/0, backlog/1, fragments/0, blocked_port/1, mixed_heap/0, churn_tables/0]).
-export([answers/1, keep/1, small/0]).

-define(MB, 1000000).

keep(Term) ->
    garbage_collect(),
    receive never -> Term end.

%% Returns once the process has made its term.
hold(Name, Make) -> hold(Name, Make, []).

hold(Name, Make, Options) ->
    Parent = self(),
    Pid = spawn_opt(fun() -> Term = Make(), garbage_collect(), Parent ! made, keep(Term) end, [link | Options]),
    register(Name, Pid),
    receive made -> Pid end.

bytes(Count) -> binary:copy(<<"s">>, Count).

%% One of each way to hold memory. The test knows the sizes of the binaries.
variety() ->
    hold(with_heap, fun() -> lists:seq(1, 100000) end),
    hold(with_binaries, fun() -> [bytes(10000) || _ <- lists:seq(1, 300)] end),
    hold(with_appended, fun() -> lists:foldl(fun(_, All) -> <<All/binary, 0:8000>> end, <<>>, lists:seq(1, 200)) end),
    hold(with_dictionary, fun() -> [put(N, N) || N <- lists:seq(1, 5000)], ok end),
    Peers = [spawn(?MODULE, keep, [[]]) || _ <- lists:seq(1, 500)],
    hold(with_links, fun() -> lists:foreach(fun link/1, Peers) end),
    hold(with_monitors, fun() -> lists:foreach(fun(Pid) -> monitor(process, Pid) end, Peers) end),
    hold(with_named_monitors, fun() -> lists:foreach(fun(_) -> monitor(process, with_heap) end, Peers) end),
    hold(with_aliases, fun() -> lists:foreach(fun(_) -> alias() end, Peers) end),
    hold(with_timers, fun() -> lists:foreach(fun(_) -> erlang:send_after(9000000, self(), late) end, lists:seq(1, 20000)) end),
    [
        begin
            Sink = hold(list_to_atom(lists:concat([queued_, Data])), fun() -> [] end, [{message_queue_data, Data}]),
            [Sink ! {secret_tag, bytes(20000), lists:seq(1, N)} || N <- lists:seq(1, 50)],
            [Sink ! N || N <- lists:seq(1, 20000)]
        end
     || Data <- [on_heap, off_heap]
    ],
    hold(table_owner, fun tables/0),
    Shared = bytes(2 * ?MB),
    [hold(Name, fun() -> [Shared, Shared] end) || Name <- [first_sharer, second_sharer]],
    persistent_term:put(secret_key, {lists:seq(1, 50000), bytes(?MB)}),
    ok.

tables() ->
    Kinds = [
        {plain_set, [set, named_table]},
        {plain_bag, [bag, private]},
        {plain_duplicates, [duplicate_bag]},
        {plain_tree, [ordered_set]},
        {packed_set, [set, compressed]},
        {counted_set, [set, public, {write_concurrency, auto}]},
        {counted_tree, [ordered_set, public, {write_concurrency, true}]}
    ],
    [
        begin
            Table = ets:new(Name, Options),
            %% Splits a concurrent tree into many, as contention would.
            Name =:= counted_tree andalso split(Table),
            [ets:insert(Table, {N, bytes(100), fun() -> N end}) || N <- lists:seq(1, 3000)]
        end
     || {Name, Options} <- Kinds
    ],
    ok.

split(Table) ->
    logger:set_primary_config(level, none),
    erts_debug:set_internal_state(available_internal_state, true),
    erlang:system_info(schedulers) > 1 andalso erts_debug:set_internal_state(ets_force_split, {Table, true}).

%% Four holders, each of which is larger than the largest heap. `Scale` 1 makes 650 MB.
incident(Scale) ->
    Count = fun(N) -> lists:seq(1, round(N * Scale)) end,
    hold(bystander, fun() -> lists:seq(1, 500000) end),
    hold(uploader, fun() -> [bytes(1 bsl 20) || _ <- Count(300)] end),
    OffHeap = hold(off_heap_sink, fun() -> [] end, [{message_queue_data, off_heap}]),
    Default = hold(default_sink, fun() -> [] end),
    Message = lists:seq(1, 5000),
    lists:foreach(fun(_) -> OffHeap ! Message end, Count(2000)),
    lists:foreach(fun(N) -> Default ! N end, Count(1000000)),
    lists:foreach(fun(_) -> spawn(?MODULE, small, []) end, Count(5000)).

small() -> keep(lists:seq(1, 1000)).

%% Four leaks, beside a process that makes far more garbage than they keep.
leaks() ->
    repeat(heap_leak, fun(Kept) -> [lists:seq(1, 2000) | Kept] end),
    repeat(binary_leak, fun(Kept) -> [bytes(40000) | Kept] end),
    repeat(table_leak, fun
        ([]) -> ets:new(leaking_table, []);
        (Table) -> ets:insert(Table, [{make_ref(), lists:seq(1, 100)} || _ <- lists:seq(1, 20)]), Table
    end),
    repeat(atom_leak, fun(_) ->
        [list_to_atom("secret_" ++ integer_to_list(erlang:unique_integer([positive]))) || _ <- lists:seq(1, 10)]
    end),
    repeat(bystander, fun(_) -> {lists:seq(1, rand:uniform(100000)), bytes(rand:uniform(2 * ?MB))} end).

repeat(Name, Step) ->
    register(Name, spawn(fun() -> (fun Loop(State) -> timer:sleep(10), Loop(Step(State)) end)([]) end)).

%% A receiver that never rests, and whose mailbox keeps its length.
backlog(Length) ->
    Pid = spawn_opt(
        fun Loop() ->
            receive {'$gen_cast', {secret_job, N, _}} -> self() ! job(N), work(10000), Loop() end
        end,
        [{message_queue_data, off_heap}]
    ),
    register(behind, Pid),
    lists:foreach(fun(N) -> Pid ! job(N) end, lists:seq(1, Length)).

%% Some microseconds. Without any, a message is freed before its address can be followed.
work(0) -> ok;
work(Left) -> work(Left - 1).

job(N) -> {'$gen_cast', {secret_job, N, lists:seq(1, 10)}}.

%% Frees all but one binary in 20, which leaves no carrier empty.
fragments() ->
    hold(fragmented, fun() -> [It || {0, It} <- [{N rem 20, bytes(10000)} || N <- lists:seq(1, 20000)]] end).

%% The port, and the bytes that it could not write to a peer that does not read.
blocked_port(Megabytes) ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {ip, loopback}, {active, false}]),
    {ok, Number} = inet:port(Listener),
    {ok, Out} = gen_tcp:connect({127, 0, 0, 1}, Number, [binary, {high_watermark, 1 bsl 30}, {linger, {true, 0}}]),
    ok = gen_tcp:send(Out, bytes(Megabytes * ?MB)),
    % Or the caller would hold those bytes too.
    garbage_collect(),
    Out.

%% 1,000 of each kind of term, in a list of 6,000.
mixed_heap() ->
    Struct = fun(N) -> maps:from_list([{'__struct__', 'Elixir.Secret.User'}, {id, N}]) end,
    Terms = fun(N) -> [{secret_record, N, N}, Struct(N), fun() -> N + 1 end, <<N:128>>, N / 3, N] end,
    hold(mixed, fun() -> lists:flatmap(Terms, lists:seq(1, 1000)) end),
    hold(large_map, fun() -> maps:from_keys(lists:seq(1, 20000), []) end),
    erts_debug:flat_size(maps:from_keys(lists:seq(1, 20000), [])) * 8.

churn_tables() ->
    [ets:insert(ets:new(lasting, []), {N}) || N <- lists:seq(1, 500)],
    Busy = ets:new(busy_table, [public, {write_concurrency, auto}]),
    Put = fun(Key) -> ets:insert(Busy, {Key, bytes(1000)}) end,
    lists:foreach(Put, lists:seq(1, 5000)),
    spawn(fun Loop() ->
        Brief = [ets:new(brief, []) || _ <- lists:seq(1, 20)],
        Put(rand:uniform(5000)),
        ets:info(Busy, size),
        lists:foreach(fun ets:delete/1, Brief),
        Loop()
    end).

%% What the VM says, in a file: an answer on standard output would change the figures.
answers(File) ->
    Process = fun(Pid) -> {Pid, element(2, process_info(Pid, memory))} end,
    Table = fun(It) -> [ets:info(It, Key) || Key <- [name, owner, type, size, memory]] end,
    Asker = self(),
    {_, Monitor} = spawn_monitor(fun() ->
        Answers = [
            [Process(Pid) || Pid <- processes(), Pid =/= self(), Pid =/= Asker],
            lists:map(Table, ets:all()),
            maps:get(memory, persistent_term:info())
        ],
        ok = file:write_file(File, harness:json(Answers), [raw])
    end),
    receive {'DOWN', Monitor, _, _, normal} -> garbage_collect() end.
