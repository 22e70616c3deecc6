%% Time outside Erlang code. Each workload runs for ever, called from root/1.
-module(workloads).
-compile(nowarn_deprecated_function).
-export([ets/0, ets_match/0, bif/0, crypto/0, nif/1, dirty_nif/0, gc/0, file_write/1, compile/0]).
-export([has_begun/1, compile_times/1]).

has_begun(Pid) ->
    {dictionary, Entries} = process_info(list_to_pid(Pid), dictionary),
    proplists:get_bool(begun, Entries).

root(Work) ->
    put(begun, true),
    Work(),
    root(Work).

ets() ->
    Table = table(),
    root(fun() -> {ets_caller(Table, rand:uniform(10000))} end).

table() ->
    Table = ets:new(table, []),
    ets:insert(Table, [{N, lists:seq(1, 50)} || N <- lists:seq(1, 10000)]),
    Table.

ets_caller(Table, Key) ->
    [Row] = ets:lookup(Table, Key),
    {ets:insert(Table, Row)}.

ets_match() ->
    Table = table(),
    root(fun() -> {match_caller(Table)} end).

match_caller(Table) ->
    {ets:select_count(Table, [{{'$1', '_'}, [{'>', {'rem', {'*', '$1', '$1'}, 7}, 3}], [true]}])}.

bif() ->
    Term = lists:seq(1, 500),
    root(fun() -> {bif_caller(Term)} end).

bif_caller(Term) -> {erlang:phash(Term, 1000)}.

crypto() ->
    Data = binary:copy(<<"x">>, 16000),
    %% The first call loads OpenSSL.
    crypto_caller(Data),
    root(fun() -> {crypto_caller(Data)} end).

crypto_caller(Data) -> {crypto:hash(sha256, Data), crypto:hash(sha512, Data), crypto:hash(md5, Data)}.

nif(Function) -> root(fun() -> {nif_caller(Function)} end).

dirty_nif() -> nif(dirty).

%% A process is only seen from outside where it can be scheduled out, as on entering a function.
nif_caller(Function) -> {traps:id(native:Function())}.

%% Collections of a live heap, under a stack that each of them has to move.
gc() ->
    Live = [{N, float(N)} || N <- lists:seq(1, 3000)],
    root(fun() -> {under_stack(300, Live)} end).

under_stack(0, Live) -> {gc_caller(50), Live};
under_stack(Depth, Live) when Depth rem 2 =:= 0 -> {under_stack(Depth - 1, Live)};
under_stack(Depth, Live) -> [under_stack(Depth - 1, Live)].

gc_caller(0) -> ok;
gc_caller(Left) ->
    erlang:garbage_collect(),
    _ = lists:duplicate(3000, Left),
    gc_caller(Left - 1).

file_write(Path) ->
    {ok, File} = file:open(Path, [write, raw, binary]),
    Data = binary:copy(<<"x">>, 1 bsl 20),
    root(fun() -> {file_caller(File, Data)} end).

file_caller(File, Data) -> {file:pwrite(File, 0, Data)}.

compile() -> root(compile_job()).

compile_times(Times) -> lists:foreach(fun(_) -> (compile_job())() end, lists:seq(1, Times)).

compile_job() ->
    Sources = [filename:join([code:lib_dir(stdlib), "src", Name]) || Name <- ["lists", "gen_server", "erl_lint"]],
    Includes = [{i, filename:join(code:lib_dir(App), "include")} || App <- [kernel, stdlib]],
    fun() -> [{ok, _, _} = compile:file(Source, [binary | Includes]) || Source <- Sources] end.
