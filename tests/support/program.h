#pragma once

#include <gtest/gtest.h>

#include "base/json_writer.h"
#include "tests/support/rig.h"

namespace oncelog::test {

// A pool's worker and the people around it, for one run at a time. `more` is further members.
class ProgramTest : public testing::Test {
 protected:
  Answer Append(std::string_view type, std::string_view data, Epoch epoch = 0,
                std::string id = "") {
    return rig_.Post(path_ + "/events", BatchJson({EventJson(type, data, std::move(id))}, epoch));
  }
  Answer View() { return rig_.Get(path_); }
  Answer Call(std::string_view call) { return rig_.Get(fmt::format("{}/calls/{}", path_, call)); }

  // The run that it takes becomes the one that is meant.
  bool Claim() {
    const Answer claimed =
        rig_.Post("/v1/claim", json::ObjectOf("worker", "w", "id", fmt::format("claim{}", ++ids_),
                                              "ttl_ms", kLeaseTtlMsMax));
    if (claimed.status != 200) return false;
    epoch_ = claimed["epoch"].Integer().value_or(0);
    path_ = "/v1/runs/" + claimed["run"].String();
    return true;
  }
  void Begin() {
    ASSERT_EQ(Append("run.started", R"({"input":41})", 0, "run:started").status, 200);
    ASSERT_TRUE(Claim());
  }
  void Release() { rig_.Post(path_ + "/lease", json::ObjectOf("epoch", epoch_, "release", true)); }
  void TakeOver() {
    epoch_ = rig_.Post(path_ + "/resume", R"({"worker":"w","take_over":true})")["epoch"]
                 .Integer()
                 .value_or(0);
  }

  Answer Ask(std::string_view call, std::string_view more = "") {
    return rig_.Post(
        path_ + "/calls",
        fmt::format(R"({{"epoch":{},"id":"{}","attempt_id":"t{}","tool":"send","input":"{}"{}{}}})",
                    epoch_, call, ++ids_, call, more.empty() ? "" : ",", more));
  }
  Answer Wait(std::string_view call, std::string_view wait) {
    return Ask(call, fmt::format(R"("tool":"oncelog:wait","repeat":"safe","wait":{})", wait));
  }
  Answer Report(std::string_view call, std::string_view outcome) {
    return Append(
        "tool.result",
        json::ObjectOf("call", call, "attempt", Call(call)["attempt"], "outcome", outcome), epoch_);
  }
  Answer Signal(std::string_view name, int value, std::string id = "") {
    return Append("signal.sent", json::ObjectOf("signal", name, "value", value), 0, std::move(id));
  }

  Rig rig_;
  std::string path_ = "/v1/runs/r";
  Epoch epoch_ = 0;
  int ids_ = 0;
};

}  // namespace oncelog::test
