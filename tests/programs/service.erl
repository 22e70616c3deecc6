%% Serves requests that come at a steady rate, so that its CPU time per second is that of its code.
-module(service).
-export([run/0, fill_mailbox/0]).

-define(PRICE_STEPS, 10000).

run() -> serve(erlang:monotonic_time(millisecond), 0).

serve(Begun, Served) when Served rem 4 =:= 3 ->
    timer:sleep(max(0, Begun + 2 * Served - erlang:monotonic_time(millisecond))),
    request(Served),
    serve(Begun, Served + 1);
serve(Begun, Served) ->
    request(Served),
    serve(Begun, Served + 1).

request(N) -> {parse(20000, N), price(?PRICE_STEPS, N), render(15000, N)}.

parse(0, Sum) -> Sum;
parse(Left, Sum) -> parse(Left - 1, (Sum * 31 + Left) rem 4001).

price(0, Sum) -> Sum;
price(Left, Sum) -> price(Left - 1, (Sum * 37 + Left) rem 4003).

render(0, Sum) -> Sum;
render(Left, Sum) -> render(Left - 1, (Sum * 41 + Left) rem 4007).

%% A process that never runs gets 100 messages a second.
fill_mailbox() ->
    Stuck = spawn_link(fun() -> receive never -> ok end end),
    register(stuck, Stuck),
    [Stuck ! old || _ <- lists:seq(1, 5000)],
    {ok, _} = timer:send_interval(10, Stuck, new),
    timer:sleep(infinity).
