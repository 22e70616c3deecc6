%% States of the VM in which a stack is easy to get wrong. Each exported workload runs for ever.
-module(corners).
-export([resize/0, hibernate/0, stale_fun/0, traced/1, yielding/1, literals/1, raise/0, table_info/0, mixed/0, closure/0]).
-export([grow/1, shrink/0, sleeper/0, leaf/1, keep/2]).

forever(Work) ->
    put(begun, true),
    Work(),
    forever(Work).

run_to_its_end(Function, Arguments) ->
    {_, Monitor} = spawn_monitor(?MODULE, Function, Arguments),
    receive {'DOWN', Monitor, _, _, _} -> ok end.

%% Heaps that are resized in place and elsewhere, among those that dead processes have left.
resize() ->
    forever(fun() ->
        run_to_its_end(grow, [200]),
        run_to_its_end(shrink, [])
    end).

grow(Depth) -> {descend(Depth)}.

descend(0) -> [];
descend(Depth) -> [{Depth} | descend(Depth - 1)].

shrink() -> {with_garbage(length(lists:seq(1, 600)))}.

with_garbage(Length) -> {collect(Length)}.

collect(Length) -> {erlang:garbage_collect(), Length}.

hibernate() ->
    Sleeper = spawn_link(?MODULE, sleeper, []),
    register(sleeper, Sleeper),
    forever(fun() -> Sleeper ! self(), receive awake -> ok end end).

sleeper() ->
    receive From -> From ! awake end,
    erlang:hibernate(?MODULE, sleeper, []).

%% A fun whose module was purged, and loaded again without it.
stale_fun() ->
    load(["-module(gone).", "-export([make/0]).", "make() -> fun(X) -> X + 1 end."]),
    Stale = gone:make(),
    code:delete(gone),
    code:purge(gone),
    load(["-module(gone).", "-export([other/0]).", "other() -> ok."]),
    forever(fun() -> [caught(It, Stale) || It <- [call, tail_call]] end).

load(Lines) ->
    Parse = fun(Line) -> element(2, erl_parse:parse_form(element(2, erl_scan:string(Line)))) end,
    {ok, gone, Beam} = compile:forms(lists:map(Parse, Lines)),
    {module, gone} = code:load_binary(gone, "gone.erl", Beam).

%% Calls of leaf/1, which the test traces.
traced(local) -> forever(fun() -> {call_leaf(10000)} end);
traced(global) -> forever(fun() -> {call_exported_leaf(10000)} end);
traced(loop) -> forever(fun() -> {enter_loop(1000000)} end).

call_leaf(Left) when Left > 0 -> call_leaf(Left - leaf(Left));
call_leaf(Left) -> Left.

call_exported_leaf(Left) when Left > 0 -> call_exported_leaf(Left - ?MODULE:leaf(Left));
call_exported_leaf(Left) -> Left.

leaf(N) -> N band 1 + 1.

enter_loop(N) -> count_down(N).

count_down(0) -> 0;
count_down(N) -> count_down(N - 1).

%% BIFs that go on under another name once they have yielded, or in Erlang code.
yielding(Name) ->
    List = lists:seq(1, 100000),
    Table = ets:new(rows, [ordered_set]),
    ets:insert(Table, [{N, N} || N <- List]),
    Data = #{
        list => List,
        table => Table,
        bytes => [N rem 128 || N <- List],
        text => binary:copy(<<"abc ">>, 100000),
        encoded => term_to_binary(List)
    },
    forever(fun() -> {call_bif(Name, Data)} end).

call_bif(re, _) -> {re:run(<<"aaaaaaaaaaaaaaaaaaab">>, "^(a+)+$")};
call_bif(re_global, #{text := It}) -> {re:run(It, "b", [global])};
call_bif(match_object, #{table := It}) -> {ets:match_object(It, {'_', absent})};
call_bif(select_count, #{table := It}) -> {ets:select_count(It, [{{'_', absent}, [], [true]}])};
call_bif(select_reverse, #{table := It}) -> {ets:select_reverse(It, [{'_', [], ['$_']}])};
call_bif(encode, #{list := It}) -> {term_to_binary(It)};
call_bif(decode, #{encoded := It}) -> {binary_to_term(It)};
call_bif(matches, #{text := It}) -> {binary:matches(It, <<"b">>)};
call_bif(to_list, #{text := It}) -> {binary_to_list(It)};
call_bif(from_list, #{bytes := It}) -> {list_to_binary(It)};
call_bif(unicode, #{text := It}) -> {unicode:characters_to_list(It, utf8)};
call_bif(md5, #{text := It}) -> {erlang:md5(It)};
call_bif(processes, _) -> {processes()}.

%% Makes the VM scan processes that never run: many small ones, or a few large ones.
literals({Cause, Processes, Length}) ->
    Parent = self(),
    Keepers = [spawn_link(fun() -> keep(Parent, lists:seq(1, Length)) end) || _ <- lists:seq(1, Processes)],
    [receive It -> ok end || It <- Keepers],
    {ok, Beam} = file:read_file(code:which(chain)),
    forever(fun() -> replace_literals(Cause, Beam), timer:sleep(20) end).

replace_literals(persistent_term, _) -> persistent_term:put(stats, [make_ref()]);
replace_literals(purge, Beam) -> code:load_binary(chain, "chain.erl", Beam);
replace_literals(none, _) -> [process_info(It, dictionary) || It <- processes()].

keep(Parent, Term) ->
    garbage_collect(),
    Parent ! self(),
    receive never -> Term end.

%% Each way in which shared code takes its caller's address off the stack for a moment.
raise() -> forever(fun() -> [caught(It, traps:id([])) || It <- [add, element, bif, throw, call, none]] end).

caught(How, Value) -> try fail(How, Value) catch _:_ -> ok end.

fail(add, Value) -> {Value + 1};
fail(element, Value) -> {element(1, Value)};
fail(bif, Value) -> {atom_to_list(Value)};
fail(throw, Value) -> {throw(Value)};
fail(call, Value) -> {Value(1), Value};
fail(tail_call, Value) -> Value(1).

%% A little of everything that leaves Erlang code.
mixed() ->
    {ok, Events} = gen_event:start_link(),
    Table = ets:new(rows, []),
    Buffer = prim_buffer:new(),
    forever(fun() ->
        gen_event:which_handlers(Events),
        ets:insert(Table, {key, #{list => lists:sort([{2}, {1}, 3.0])}}),
        [{key, #{list := List}}] = ets:lookup(Table, key),
        prim_buffer:write(Buffer, [term_to_binary(List)]),
        binary_to_term(prim_buffer:read(Buffer, prim_buffer:size(Buffer))),
        {ok, _} = prim_file:get_cwd(),
        erlang:cancel_timer(erlang:send_after(1000, self(), never)),
        process_info(Events, dictionary),
        run_to_its_end(leaf, [1]),
        {apply(traps:id(erlang), traps:id(phash2), [List])}
    end).

%% On OTP 25.0 to 25.2, the entries of these functions decode as code that moves the stack.
table_info() ->
    {ok, Table} = dets:open_file(corners, [{file, "corners-" ++ os:getpid() ++ ".dets"}, {ram_file, true}]),
    forever(fun() -> [dets:info(Table, type) || _ <- lists:seq(1, 1000)] end).

%% A fun is entered through code that unpacks its free variables. Here that follows a call that raises.
closure() ->
    [A, B, C] = traps:id([1, 2, 3]),
    Fun = fun(Key) -> {1, Value} = traps:id({Key, A}), {Value, B, C} end,
    forever(fun() -> {call_closure(Fun)} end).

call_closure(Fun) -> {Fun(1)}.
