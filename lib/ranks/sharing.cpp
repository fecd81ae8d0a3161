#include "ranks/sharing.hpp"

#include <torch/utils.h>

#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::ranks {

Share share(int64_t total) { return {rank() * total / count(), (rank() + 1) * total / count()}; }

void require_one_each(int64_t total, const char* what, const char* flag) {
  if (total < count())
    detail::fail("there are more ranks ({}) than {} ({}); start fewer ranks, or raise {}", count(), what,
                 total, flag);
}

Generator own_generator(Generator& shared) {
  if (count() == 1) return shared;
  return detail::generator_for(detail::draw_seed(shared), detail::Stream::training, rank());
}

void sum(const std::vector<Tensor>& tensors) {
  if (count() == 1 || tensors.empty()) return;
  const torch::NoGradGuard no_gradients;
  const auto sum_in_place = [](const Tensor& x) {
    x.scalar_type() == torch::kDouble ? transport().sum(x.data_ptr<double>(), x.numel())
                                      : transport().sum(x.data_ptr<float>(), x.numel());
  };
  std::vector<Tensor> parts;
  for (const auto& tensor : tensors) parts.push_back(tensor.flatten());
  const auto all = torch::cat(parts).cpu();
  sum_in_place(all);
  int64_t offset = 0;
  for (const auto& tensor : tensors) {
    tensor.copy_(all.narrow(0, offset, tensor.numel()).view_as(tensor));
    offset += tensor.numel();
  }
}

void sum_gradients(const std::vector<Tensor>& parameters) {
  if (count() == 1) return;
  std::vector<float> present;
  for (const auto& parameter : parameters) present.push_back(parameter.grad().defined() ? 1 : 0);
  transport().sum(present.data(), present.size());
  std::vector<Tensor> gradients;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (present[i] == 0) continue;
    if (!parameters[i].grad().defined()) parameters[i].mutable_grad() = torch::zeros_like(parameters[i]);
    gradients.push_back(parameters[i].grad());
  }
  sum(gradients);
}

Tensor join_parts(const Tensor& part, int64_t axis) {
  if (count() == 1) return part;
  const auto own = part.detach().movedim(axis, 0).cpu().contiguous();
  std::string all;
  for (const auto& bytes : transport().gather({static_cast<const char*>(own.data_ptr()), own.nbytes()}))
    all += bytes;
  auto shape = own.sizes().vec();
  shape.front() = -1;
  const auto flat = torch::empty({std::ssize(all) / own.element_size()}, own.options());
  std::ranges::copy(all, static_cast<char*>(flat.data_ptr()));
  return flat.view(shape).movedim(0, axis).contiguous().to(part.device());
}

void broadcast(const NamedTensors& tensors) {
  if (count() == 1) return;
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, tensor] : tensors) {
    const auto values = tensor.cpu().clone(torch::MemoryFormat::Contiguous);
    transport().broadcast(values.data_ptr(), values.nbytes());
    if (!leads()) tensor.copy_(values);
  }
}

void together(const std::function<void()>& work) {
  if (count() == 1) return work();
  std::string complaint;
  try {
    work();
  } catch (const Error& error) {
    complaint = error.what();
  }
  for (const auto& any : transport().gather(complaint)) {
    if (!any.empty()) throw Error(any);
  }
}

void on_leader(const std::function<void()>& work) {
  together([&] {
    if (leads()) work();
  });
}

}  // namespace harmonium::ranks
