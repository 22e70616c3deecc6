%% Evaluates each line of standard input, and answers with a line of JSON.
-module(harness).
-export([main/0, start/3, begin_work/3, stop/0, await_cpu/1, stacks/2, name/1, frame/1, json/1]).

main() ->
    io:setopts([{encoding, unicode}]),
    erlang:system_flag(backtrace_depth, 64),
    answer(ready),
    serve().

serve() ->
    case io:get_line("") of
        eof ->
            halt();
        Line ->
            {ok, Tokens, _} = erl_scan:string(Line),
            {ok, Expressions} = erl_parse:parse_exprs(Tokens),
            {value, Value, _} = erl_eval:exprs(Expressions, []),
            answer(Value),
            serve()
    end.

answer(Value) -> io:put_chars([json(Value), $\n]).

%% Runs a function in a new process, which is stopped with the others by stop/0.
start(Module, Function, Arguments) ->
    {module, _} = code:ensure_loaded(Module),
    Pid = spawn_link(?MODULE, begin_work, [Module, Function, Arguments]),
    put({worker, Pid}, true),
    Pid.

%% Like proc_lib, but without a frame of its own at the root.
begin_work(Module, Function, Arguments) ->
    put('$initial_call', {Module, Function, length(Arguments)}),
    put('$process_label', {job, integer_to_binary(7)}),
    apply(Module, Function, Arguments).

stop() ->
    [
        begin
            erase({worker, Pid}),
            unlink(Pid),
            Monitor = monitor(process, Pid),
            exit(Pid, kill),
            receive {'DOWN', Monitor, _, _, _} -> ok end
        end
     || {{worker, Pid}, _} <- get()
    ].

%% Until the VM has used so many more milliseconds of CPU time, however busy the machine is.
await_cpu(Milliseconds) -> await_runtime(element(1, statistics(runtime)) + Milliseconds).

await_runtime(Goal) ->
    timer:sleep(20),
    element(1, statistics(runtime)) >= Goal orelse await_runtime(Goal).

%% The distinct stacks that the VM itself reports for a process over many looks.
stacks(Pid, Looks) ->
    Look = fun() ->
        erlang:yield(),
        {current_stacktrace, Stack} = process_info(list_to_pid(Pid), current_stacktrace),
        Stack
    end,
    [[frame(Frame) || Frame <- Stack] || Stack <- lists:usort([Look() || _ <- lists:seq(1, Looks)])].

frame({Module, Function, Arity, Where}) ->
    File = proplists:get_value(file, Where),
    [
        name({Module, Function, Arity}),
        if File =:= undefined -> null; true -> unicode:characters_to_binary(File) end,
        proplists:get_value(line, Where, null)
    ].

name({Module, Function, Arity}) ->
    unicode:characters_to_binary(io_lib:format("~tw:~tw/~w", [Module, Function, Arity])).

json(Value) when Value =:= null; is_boolean(Value) -> atom_to_list(Value);
json(Value) when is_number(Value) -> io_lib:write(Value);
json(Value) when is_atom(Value) -> json(atom_to_binary(Value));
json(Value) when is_pid(Value) -> json(list_to_binary(pid_to_list(Value)));
json(Value) when is_tuple(Value) -> json(tuple_to_list(Value));
json(Value) when is_list(Value) -> [$[, lists:join($,, [json(Item) || Item <- Value]), $]];
json(Value) when is_binary(Value) ->
    Units = unicode:characters_to_binary(Value, utf8, utf16),
    [$", [io_lib:format("\\u~4.16.0b", [Unit]) || <<Unit:16>> <= Units], $"].
