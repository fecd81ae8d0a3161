#include "harmonium/conditioning.hpp"
#include "harmonium/objective.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium {
namespace {

class WithTarget : public Objective {
 public:
  WithTarget(const std::shared_ptr<Objective>& joint, int64_t column, double weight)
      : joint_(register_module("joint", joint)), column_(column), weight_(weight) {
    if (!(weight >= 0) || !std::isfinite(weight))
      throw Error("the target's weight must be a number that is not negative");
  }

  Traits traits() const override { return joint_->traits(); }
  void require(Model& model) const override {
    joint_->require(model);
    require_exact(model);
  }
  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    return joint_->draw(model, batch, generator);
  }
  void after_step(Model& model) override { joint_->after_step(model); }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    auto loss = joint_->evaluate(model, batch, draws);
    const auto target = loss.terms["target"] = -batch.mean(log_conditional(model, batch.values, column_));
    return {loss.value + weight_ * target, loss.terms};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    log_conditional(model, data.values.slice(0, 0, 1), column_);  // Refuses now, not as a failed step.
    joint_->start(model, data);
  }

 private:
  std::shared_ptr<Objective> joint_;
  int64_t column_;
  double weight_;
};

}  // namespace

std::shared_ptr<Objective> with_target(const std::shared_ptr<Objective>& joint, int64_t column,
                                       double weight) {
  return std::make_shared<WithTarget>(joint, column, weight);
}

}  // namespace harmonium
