#pragma once

#include "functions/bodies/body.h"

namespace lamina::detail {

/// An op that runs bodies. Their variables are values to it: reads come in, and what is written goes out.
class BodyOp : public Op {
 public:
  explicit BodyOp(Bodies bodies) : bodies(std::move(bodies)) {}

  /// Its attributes apart from the bodies.
  virtual Config settings() const = 0;
  virtual OpPtr with_bodies(Bodies others) const = 0;
  /// Its first bodies run when it does. Any others are for its derivatives.
  virtual size_t running_body_count() const { return bodies.size(); }

  Effect effect() const override {
    Effect most = Effect::pure;
    for (size_t i = 0; i < running_body_count(); ++i) most = std::max(most, bodies[i]->effect);
    return most;
  }
  Config attributes() const override {
    Config names = Config::list();
    for (const BodyPtr& body : bodies) names.push_back(body->name);
    Config all = settings();
    all.set("functions", names);
    return all;
  }
  bool same_as(const Op& other) const override { return name() == other.name() && attributes() == other.attributes(); }

  const Bodies bodies;
};

inline const BodyOp* as_body_op(const Op& op) { return dynamic_cast<const BodyOp*>(&op); }

/// `Settings` is a LAMINA_OPTIONS struct.
template <class Self, class Settings>
class BodyOpOf : public BodyOp {
 public:
  using Options = Settings;

  BodyOpOf(Bodies bodies, Settings options) : BodyOp(std::move(bodies)), options(std::move(options)) {}

  Config settings() const override { return write_options(options); }
  OpPtr with_bodies(Bodies others) const override { return std::make_shared<Self>(std::move(others), options); }

  const Settings options;
};

}  // namespace lamina::detail
