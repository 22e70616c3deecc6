%% Every call that compiled modules can make, read from their byte code.
-module(call_graph).
-export([main/1]).

%% Prints a line of JSON for each function of each file: its name, and its calls.
main(Paths) ->
    io:setopts([{encoding, unicode}]),
    [io:put_chars([harness:json(It), $\n]) || Path <- Paths, It <- functions(Path)],
    halt().

functions(Path) ->
    {beam_file, Module, _, _, _, Functions} = beam_disasm:file(Path),
    Table = line_table(Path),
    [[[Module, Name, Arity], calls(Code, Table, [null])] || {function, Name, Arity, _, Code} <- Functions].

%% Each is a line, whether it is a tail call, and a function or null for any.
calls([], _, _) ->
    [];
calls([{line, Place}, Next | Rest], Table, Lines) ->
    %% The loader can drop the line of a tail call, and the VM then gives what follows the line before.
    Earlier = [It || {true, _} <- targets(Next, Rest), It <- Lines],
    calls([Next | Rest], Table, [line(Place, Table) | Earlier]);
calls([Instruction | Rest], Table, Lines) ->
    [[Line, IsTail, Target] || {IsTail, Target} <- targets(Instruction, Rest), Line <- Lines] ++
        calls(Rest, Table, Lines).

targets({call, _, Target}, _) -> [{false, Target}];
targets({call_only, _, Target}, _) -> [{true, Target}];
targets({call_last, _, Target, _}, _) -> [{true, Target}];
targets({call_ext, _, Target}, _) -> [{false, external(Target)}];
targets({call_ext_only, _, Target}, _) -> [{true, external(Target)}];
targets({call_ext_last, _, Target, _}, _) -> [{true, external(Target)}];
targets({apply, _}, _) -> [{false, null}];
targets({apply_last, _, _}, _) -> [{true, null}];
targets({call_fun, _}, Rest) -> [{returns(Rest), null}];
targets({call_fun2, _, _, _}, Rest) -> [{returns(Rest), null}];
targets({bif, Name, _, Arguments, _}, _) -> [{false, {erlang, Name, length(Arguments)}}];
targets({gc_bif, Name, _, _, Arguments, _}, _) -> [{false, {erlang, Name, length(Arguments)}}];
targets(send, _) -> [{false, {erlang, send, 2}}, {false, {erlang, '!', 2}}];
targets(_, _) -> [].

external({extfunc, erlang, Name, _}) when Name =:= apply; Name =:= hibernate; Name =:= call_on_load_function -> null;
external({extfunc, Module, Name, Arity}) -> {Module, Name, Arity}.

%% The loader makes a tail call of a fun's call that only a return follows.
returns([{deallocate, _}, return | _]) -> true;
returns(_) -> false.

line(Index, Table) when is_integer(Index) -> maps:get(Index, Table, null);
line([{location, _, Line} | _], _) -> Line;
line([], _) -> null.

%% Before OTP 28, the disassembler gives indices into it.
line_table(Path) ->
    case beam_lib:chunks(Path, ["Line"]) of
        {ok, {_, [{_, <<_:12/binary, Count:32, _:32, Items/binary>>}]}} -> line_items(Items, 1, Count);
        {error, _, _} -> #{}
    end.

line_items(_, Index, Count) when Index > Count ->
    #{};
line_items(Items, Index, Count) ->
    case tagged(Items) of
        {1, Line, Rest} -> (line_items(Rest, Index + 1, Count))#{Index => Line};
        {2, _File, Rest} -> line_items(Rest, Index, Count)
    end.

tagged(<<Value:4, 0:1, Tag:3, Rest/binary>>) -> {Tag, Value, Rest};
tagged(<<High:3, 1:2, Tag:3, Low, Rest/binary>>) -> {Tag, High bsl 8 + Low, Rest};
tagged(<<Size:3, 3:2, Tag:3, Value:(Size + 2)/unit:8, Rest/binary>>) -> {Tag, Value, Rest}.
