%% Replaces the module `hot` again and again. Its versions have the same size, and so take each
%% other's addresses, but name their functions after themselves.
-module(reloader).
-export([versions/1, run/1]).

versions(Count) ->
    persistent_term:put(?MODULE, [version(Version) || Version <- lists:seq(1001, 1000 + Count)]).

version(Version) ->
    Source = [
        "-module(hot).",
        "-export([run/0]).",
        "run() -> put('$process_label', V), outer_V().",
        "outer_V() -> inner_V(1000, 0), outer_V().",
        "inner_V(0, Sum) -> Sum; inner_V(Left, Sum) -> inner_V(Left - 1, (Sum * 31 + Left) rem 4001)."
    ],
    {ok, hot, Binary} = compile:forms([form(Text, Version) || Text <- Source]),
    Binary.

form(Text, Version) ->
    {ok, Tokens, _} = erl_scan:string(lists:flatten(string:replace(Text, "V", integer_to_list(Version), all))),
    {ok, Form} = erl_parse:parse_form(Tokens),
    Form.

%% Each version's process runs on as old code, until the purge before the next but one kills it.
run(Pause) ->
    [
        begin
            code:purge(hot),
            {module, hot} = code:load_binary(hot, "hot", Binary),
            spawn(hot, run, []),
            timer:sleep(Pause)
        end
     || Binary <- persistent_term:get(?MODULE)
    ],
    run(Pause).
