%% Spends its time evenly in so many generated modules.
-module(many_modules).
-export([load/1, run/1]).

load(Count) -> lists:foreach(fun load_one/1, names(Count)).

names(Count) -> [list_to_atom("module_" ++ integer_to_list(N)) || N <- lists:seq(1, Count)].

load_one(Name) ->
    Source = [
        "-module(" ++ atom_to_list(Name) ++ ").",
        "-export([spin/2]).",
        "spin(0, Sum) -> Sum; spin(Left, Sum) -> spin(Left - 1, (Sum * 31 + Left) rem 4001)."
    ],
    {ok, Name, Binary} = compile:forms([form(Text) || Text <- Source]),
    {module, Name} = code:load_binary(Name, "generated", Binary).

form(Text) ->
    {ok, Tokens, _} = erl_scan:string(Text),
    {ok, Form} = erl_parse:parse_form(Tokens),
    Form.

run(Count) ->
    [Name:spin(10000, 0) || Name <- names(Count)],
    run(Count).
