%% Names that a page, a terminal or a line-based file would act on.
-module(hostile_names).
-export([run/0]).
-file("</script><b>$data;\e[2J.erl", 1).

run() ->
    register('</script>[bold red];\n\e]0;owned\^G\e[2J', self()),
    put('$process_label', '<img src=x onerror=alert(1)>[/]'),
    forever(0).

forever(Round) ->
    erlang:bump_reductions(Round rem 13 + 1),
    '<!--<script>&amp; 12'(Round),
    forever(Round + 1).

'<!--<script>&amp; 12'(N) ->
    {'</script><img src=x onerror=alert(1)>;[/b]\n\e[2J'(5000, N)}.

'</script><img src=x onerror=alert(1)>;[/b]\n\e[2J'(0, Sum) ->
    Sum;
'</script><img src=x onerror=alert(1)>;[/b]\n\e[2J'(Left, Sum) ->
    '</script><img src=x onerror=alert(1)>;[/b]\n\e[2J'(Left - 1, (Sum * 31 + Left) rem 4001).
