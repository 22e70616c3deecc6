%% A small shop that takes orders for five seconds. One of its lines is far too slow.
-module(shop).
-export([main/0]).

-define(PRODUCTS, 2000).

main() ->
    ets:new(stock, [named_table, public]),
    Prices = [{sku(N), N rem 97 + 1} || N <- lists:seq(1, ?PRODUCTS)],
    ets:insert(stock, [{Sku, 0} || {Sku, _} <- Prices]),
    register(checkout, spawn(fun() -> checkout(Prices) end)),
    spawn(fun customer/0),
    timer:sleep(5000),
    halt().

customer() ->
    Cart = [sku(rand:uniform(?PRODUCTS)) || _ <- lists:seq(1, 20)],
    checkout ! {order, self(), Cart},
    receive
        {receipt, _} -> customer()
    end.

checkout(Prices) ->
    receive
        {order, From, Cart} ->
            Total = total(Cart, Prices),
            lists:foreach(fun reserve/1, Cart),
            From ! {receipt, receipt(Cart, Total)},
            checkout(Prices)
    end.

total(Cart, Prices) ->
    lists:sum([price(Sku, Prices) || Sku <- Cart]).

price(Sku, Prices) ->
    {_, Price} = lists:keyfind(Sku, 1, Prices),
    Price.

reserve(Sku) ->
    ets:update_counter(stock, Sku, 1).

receipt(Cart, Total) ->
    zlib:compress(io_lib:format("~p~nTotal: ~b~n", [Cart, Total])).

sku(N) ->
    <<"sku-", (integer_to_binary(N))/binary>>.
