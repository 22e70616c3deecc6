%% Two functions that leak 3 to 1, and one that only uses the CPU.
-module(growers).
-export([run/1]).

%% Each round keeps 40 kB, in a table, so that no GC copies it.
run(Rounds) ->
    Table = ets:new(grown, [duplicate_bag, public]),
    {_, Monitor} = spawn_monitor(fun() ->
        register(grower, self()),
        rounds(Rounds, Table)
    end),
    receive {'DOWN', Monitor, _, _, normal} -> ok end.

rounds(0, _) -> ok;
rounds(Left, Table) ->
    much(Table, Left),
    little(Table, Left),
    spin(2000),
    rounds(Left - 1, Table).

much(Table, Key) -> true = ets:insert(Table, {Key, binary:copy(<<0:8000>>, 30)}), ok.
little(Table, Key) -> true = ets:insert(Table, {Key, binary:copy(<<1:8000>>, 10)}), ok.

spin(0) -> ok;
spin(Left) -> spin(Left - 1).
