#pragma once

#include <functional>
#include <harmonium/model.hpp>

// The operations that an energy can sensibly use, each wrapped as a map from [rows, n] to [rows, n].
namespace harmonium::test {

/// A float64 model whose energy asks for its parameters as it goes. The first evaluation registers them.
class Improvised : public Model {
 public:
  using Energy = std::function<Tensor(Improvised& p, const Tensor& v, const Hidden& h)>;

  /// Its hidden blocks are named "h", "g", ...
  Improvised(const Units& visible_units, const std::vector<Units>& hidden_units, Energy energy,
             uint64_t seed = 0);

  Tensor energy(const Tensor& v, const Hidden& h) override;
  /// The next parameter.
  Tensor operator()(c10::IntArrayRef shape);
  /// The next buffer, which gets these values the first time.
  Tensor fixed(const Tensor& values);

 private:
  Energy energy_;
  Generator generator_;
  std::vector<Tensor> state_;
  size_t next_ = 0;
};

struct Operation {
  enum class Kind : uint8_t {
    smooth,
    rough,   ///< Has a kink, a jump or a pole.
    cut,     ///< Hides part of its slope from autograd.
    mixing,  ///< Lets one row affect another.
  };
  std::string name;
  Kind kind;
  std::function<Tensor(const Tensor& x, Improvised& p)> apply;
};

const std::vector<Operation>& operations();

}  // namespace harmonium::test
