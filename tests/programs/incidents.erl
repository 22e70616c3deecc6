%% What goes wrong at night. Each incident runs in a process with a name of its own.
-module(incidents).
-export([spike/1, open_outbox/0, flood/1, leak/1, stall/0, deadlock/0, crowd/1]).
-export([init/1, handle_call/3, handle_cast/2]).

named(Name, Work) ->
    Pid = spawn(Work),
    register(Name, Pid),
    Pid.

until_done(Name, Work) ->
    Monitor = monitor(process, named(Name, fun() -> receive go -> Work() end end)),
    Name ! go,
    receive {'DOWN', Monitor, _, _, normal} -> ok end.

%% For so many milliseconds of CPU time.
spike(Milliseconds) ->
    until_done(reporter, fun() -> crunch_until(element(1, statistics(runtime)) + Milliseconds) end).

crunch_until(Goal) ->
    crunch(2000000, 1),
    element(1, statistics(runtime)) >= Goal orelse crunch_until(Goal).

crunch(0, Sum) -> Sum;
crunch(Left, Sum) -> crunch(Left - 1, (Sum * 31 + Left) rem 1000003).

open_outbox() -> named(mailer, fun() -> {done, await_smtp()} end), ok.

flood(Messages) ->
    [mailer ! {mail, N, top_secret_text} || N <- lists:seq(1, Messages)],
    ok.

await_smtp() -> timer:sleep(infinity). % smtp

leak(Rows) ->
    Parent = self(),
    named(session_owner, fun() ->
        ets:new(sessions, [named_table]),
        Row = lists:seq(1, 500),
        [ets:insert(sessions, {{top_secret_key, N}, Row}) || N <- lists:seq(1, Rows)],
        Parent ! leaked,
        timer:sleep(infinity)
    end),
    receive leaked -> ok end.

%% Arithmetic on huge numbers does not yield.
stall() ->
    Digits = binary:copy(<<"7">>, 120000),
    until_done(parser, fun() -> {parsed, square(binary_to_integer(Digits))} end).

square(Number) -> Number * Number div (Number - 1).

deadlock() ->
    [{ok, _} = gen_server:start({local, Name}, ?MODULE, [], []) || Name <- [stock, billing]],
    Ask = fun(First, Second) -> spawn(fun() -> gen_server:call(First, {ask, Second}, infinity) end) end,
    Ask(stock, billing),
    Ask(billing, stock),
    ok.

init([]) -> {ok, []}.

handle_call({ask, Other}, _, State) ->
    timer:sleep(100),
    {reply, gen_server:call(Other, answer, infinity), State}; % ask
handle_call(answer, _, State) ->
    {reply, ok, State}.

handle_cast(_, State) -> {noreply, State}.

crowd(Count) -> length([gen_server:start(?MODULE, [], []) || _ <- lists:seq(1, Count)]).
