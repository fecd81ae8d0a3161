#pragma once

#include "files/bytes.hpp"

// The binary layouts of MNIST and of CIFAR-10.
namespace harmonium::detail {

bool is_idx(std::string_view bytes);
Tensor parse_idx(std::string_view bytes);

struct LabelledPictures {
  Tensor pictures;  ///< [count, 3, 32, 32]
  Tensor labels;
};
LabelledPictures parse_cifar(std::string_view bytes);

}  // namespace harmonium::detail
