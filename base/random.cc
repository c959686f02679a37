#include "base/random.h"

#include <openssl/rand.h>

#include "base/result.h"

namespace oncelog {

Random128 Random() {
  // Each event takes a salt, and a call to the generator costs the same for one as for many.
  thread_local std::array<Random128, 256> stock;
  thread_local std::size_t left = 0;
  if (left == 0) {
    ONCELOG_ASSERT(RAND_bytes(reinterpret_cast<unsigned char*>(stock.data()), sizeof stock) == 1);
    left = stock.size();
  }
  return stock[--left];
}

}  // namespace oncelog
