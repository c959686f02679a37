#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "formats/response.h"
#include "projector/state.h"

namespace oncelog::fuzz {

// Says why, and stops the fuzzer on this input.
[[noreturn]] void Found(std::string_view what, std::string_view detail);
void MustBeJson(std::string_view text);

// A run kept by the pure parts alone.
class PureRun final : public projector::Past {
 public:
  // All or none, under the open lease if there is one. An id that the run has is skipped.
  Result<void> Append(const std::vector<formats::NewEvent>& batch, bool imported = false);
  std::optional<Seq> Find(const std::string& id) const;

  // Every view, in every format, must be JSON, and a snapshot must give the state back.
  void Render() const;

  // The events, the snapshot and the closed calls, as they would be stored.
  std::vector<std::string> Stored() const;

  Result<std::optional<projector::Call>> FindCall(const projector::State& state,
                                                  std::string_view id) const override;
  Result<projector::Call> CallAtStep(const projector::State& state, Step step) const override;
  Result<projector::State> StateAt(Seq seq) const override { return states_.at(seq); }

 private:
  Result<void> Add(const formats::NewEvent& event, bool imported);

  projector::State state_;
  std::vector<projector::State> states_ = {{}};  // By version.
  std::vector<Event> events_;
  std::map<std::string, projector::Call> closed_;
};

}  // namespace oncelog::fuzz
