pub fn total(items: Int, price: fn(Int) -> Int) -> Int {
  case items {
    0 -> 0
    _ -> price(items) + total(items - 1, price)
  }
}

pub fn price(left: Int, sum: Int) -> Int {
  case left {
    0 -> sum
    _ -> price(left - 1, { sum * 31 + left } % 4001)
  }
}
