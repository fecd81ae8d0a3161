#include "util/upload.hpp"

#include <mutex>

#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

Tensor kept_on_device(std::string_view bytes, c10::IntArrayRef shape, torch::ScalarType type,
                      const torch::TensorOptions& options) {
  using Key =
      std::tuple<std::string, std::vector<int64_t>, torch::ScalarType, torch::ScalarType, std::string>;
  static auto& kept = *new std::map<Key, Tensor>;  // Never destroyed, since the driver may be gone by then.
  static size_t total = 0;
  static std::mutex mutex;
  Key key(bytes, shape.vec(), type, options.dtype().toScalarType(), options.device().str());
  const std::scoped_lock lock(mutex);
  if (const auto known = kept.find(key); known != kept.end()) return known->second;
  constexpr size_t most_bytes = size_t{1} << 27U, overhead = 512;
  if (total > most_bytes) kept.clear(), total = 0;
  total += bytes.size() + overhead;
  const Differentiating outside_inference;
  auto copy = uploaded(at::from_blob(std::get<0>(key).data(), shape, type), options);
  return kept.emplace(std::move(key), std::move(copy)).first->second;
}

}  // namespace

Tensor table_on(const Tensor& table, const torch::TensorOptions& options) {
  if (!is_host(table.device()) || is_host(options.device()) || table.numel() == 0) return table.to(options);
  const auto dense = table.contiguous();
  return kept_on_device({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()}, dense.sizes(),
                        dense.scalar_type(), options);
}

Tensor table_on(const std::vector<int64_t>& index, torch::Device device) {
  const auto integers = at::device(device).dtype(torch::kLong);
  if (is_host(device) || index.empty()) return torch::tensor(index, torch::kLong).to(integers);
  return kept_on_device({reinterpret_cast<const char*>(index.data()), index.size() * sizeof(int64_t)},
                        std::ssize(index), torch::kLong, integers);
}

}  // namespace harmonium::detail
