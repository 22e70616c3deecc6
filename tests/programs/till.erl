%% The same orders in three settings. `Effort` is the cost of price/2, in percent of its usual one.
-module(till).
-export([steady/1, closed_loop/1, job/2, job_in_phases/2]).

%% Orders come at a fixed rate, which leaves room for three of these on one core.
steady(Effort) -> steady(Effort, erlang:monotonic_time(millisecond), 0).

steady(Effort, Begun, Round) ->
    timer:sleep(max(0, Begun + 12 * Round - erlang:monotonic_time(millisecond))),
    orders(4, Effort),
    steady(Effort, Begun, Round + 1).

%% One client keeps one server busy.
closed_loop(Effort) ->
    Server = spawn_link(fun() -> serve(Effort) end),
    register(till, Server),
    ask(Server).

ask(Server) ->
    Server ! {order, self()},
    receive done -> ask(Server) end.

serve(Effort) ->
    receive {order, Client} -> orders(1, Effort), Client ! done end,
    serve(Effort).

job(Orders, Effort) -> orders(Orders, Effort), halt().

job_in_phases(Orders, Effort) ->
    parse(9000 * Orders, 1),
    price(150 * Effort * Orders, 1),
    check(6000 * Orders, 1),
    render(7000 * Orders, 1),
    halt().

orders(0, _) -> ok;
orders(Left, Effort) ->
    % Orders differ in size, so that the loop does not fall into step with the sampler.
    Size = 50 + rand:uniform(100),
    {_, _, _, _, _} = {
        parse(90 * Size, Left),
        price(3 * Effort * Size div 2, Left),
        check(60 * Size, Left),
        render(70 * Size, Left),
        index(4 * Size, #{})
    },
    orders(Left - 1, Effort).

parse(0, Sum) -> Sum;
parse(Left, Sum) -> parse(Left - 1, (Sum * 31 + Left) rem 4001).

price(0, Sum) -> Sum;
price(Left, Sum) ->
    Next = (Sum * 37 + Left) rem 4003,
    price(Left - 1, Next).

check(0, Sum) -> Sum;
check(Left, Sum) -> check(Left - 1, (Sum * 43 + Left) rem 4013).

render(0, Sum) -> Sum;
render(Left, Sum) -> render(Left - 1, (Sum * 41 + Left) rem 4007).

%% It allocates, so other work on the machine slows it more than it does the others.
index(0, Map) -> Map;
index(Left, Map) -> index(Left - 1, Map#{Left rem 24 => Left}).
