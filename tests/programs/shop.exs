# Prints the VM's own account of a busy process, then keeps it busy until standard input ends.
defmodule Shop.Cart do
  def total(items), do: {Enum.reduce(items, 0, fn item, sum -> sum + price!(item) end)}

  defp price!(item), do: spin(2000, item)

  defp spin(0, sum), do: sum
  defp spin(left, sum), do: spin(left - 1, rem(sum * 31 + left, 4001))

  def forever(items) do
    total(items)
    forever(items)
  end
end

worker = spawn(Shop.Cart, :forever, [Enum.to_list(1..100)])

Stream.repeatedly(fn -> Process.info(worker, :current_stacktrace) end)
|> Enum.find(&match?({_, [{_, :spin, _, _} | _]}, &1))
|> elem(1)
|> Enum.map_join("\t", fn {module, name, arity, _} -> Exception.format_mfa(module, name, arity) end)
|> IO.puts()

IO.read(:eof)
