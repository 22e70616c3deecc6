defprotocol Store.Priced do
  def price(item)
end

defmodule Store.Book do
  defstruct [:pages]

  def left <~> right, do: {spin(2000, left + right)}

  defp spin(0, sum), do: sum
  defp spin(left, sum), do: spin(left - 1, rem(sum * 31 + left, 4001))

  defimpl Store.Priced do
    def price(book), do: {Store.Book.<~>(book.pages, 1)}
  end
end

defmodule Store.Till do
  use GenServer

  def init(books), do: {:ok, books, {:continue, :work}}

  def handle_continue(:work, books) do
    Process.set_label({:till, "front"})
    totals = for book <- books, book.pages > 0, do: {Store.Priced.price(book)}
    {:noreply, Enum.take(books, length(totals)), {:continue, :work}}
  end
end

defmodule Store do
  use Application

  # Prints the VM's own account of the busy process, and halts when standard input ends.
  def start(_type, _arguments) do
    books = Enum.map(1..100, &%Store.Book{pages: &1})
    {:ok, till} = GenServer.start_link(Store.Till, books, name: Store.Till)
    :erlang.system_flag(:backtrace_depth, 64)

    Stream.repeatedly(fn -> Process.info(till, :current_stacktrace) end)
    |> Enum.find(&match?({_, [{_, :spin, _, _} | _]}, &1))
    |> elem(1)
    |> Enum.filter(fn {module, _, _, _} -> match?("Elixir." <> _, Atom.to_string(module)) end)
    |> Enum.map_join("\t", fn {module, name, arity, _} -> Exception.format_mfa(module, name, arity) end)
    |> IO.puts()

    spawn(fn -> IO.read(:eof) && System.halt() end)
    {:ok, till}
  end
end
