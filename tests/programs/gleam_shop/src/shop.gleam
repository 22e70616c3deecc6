import shop/cart

pub fn main() -> Int {
  let _ = cart.total(100, fn(item) { cart.price(2000, item) + 1 })
  main()
}
