# Keeps the body of a script busy until standard input ends.
spawn(fn -> IO.read(:eof) && System.halt() end)

defmodule Report do
  IO.puts("busy")
  Enum.each(1..1_000_000_000_000, fn number -> {:erlang.phash2(Integer.digits(number))} end)
  def done, do: :ok
end
