#include "files/digest.hpp"

#include <openssl/evp.h>

#include "util/fail.hpp"

namespace harmonium::detail {

std::string digest(std::string_view bytes, const char* algorithm) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  size_t size = 0;
  if (EVP_Q_digest(nullptr, algorithm, nullptr, bytes.data(), bytes.size(), sum.data(), &size) != 1) {
    fail("OpenSSL cannot compute a checksum by {}", algorithm);
  }
  return fmt::format("{:02x}", fmt::join(sum.begin(), sum.begin() + size, ""));
}

}  // namespace harmonium::detail
