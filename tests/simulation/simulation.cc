#include "tests/simulation/simulation.h"

#include <algorithm>
#include <array>

namespace oncelog::test {
namespace {

using Fault = Disk::Fault;

constexpr int kRuns = 3;
constexpr int kRoundsMax = 2'000;
// A little more than each takes, so that a fault can strike anywhere in it.
constexpr std::size_t kOpeningOperations = 50;
constexpr std::size_t kReindexingOperations = 12;
constexpr std::size_t kClosingOperations = 14;
constexpr std::size_t kWorkingOperations = 80;

bool IsCrash(Fault fault) { return fault == Fault::kPowerCut || fault == Fault::kKill; }

}  // namespace

Simulation::Simulation(std::uint64_t seed, Tally& tally, Sabotage sabotage)
    : dice_(seed),
      tally_(tally),
      disk_(dice_.Split(), sabotage.ignore),
      bank_(!sabotage.seals_broken),
      office_(dice_.Split()),
      desk_(dice_.Split()) {
  for (int i = 0; i < kRuns; ++i) {
    runs_.push_back(fmt::format("run{}", i));
    for (const char* name : {"ann", "bob"}) {
      workers_.emplace_back(runs_.back(), name, dice_.Split(), bank_, ledger_);
    }
  }
}

void Simulation::Run(std::size_t power_cuts) {
  while (power_cuts > 0) {
    const std::string_view doing = Live(dice_.OneIn(8) ? Fault::kKill : Fault::kPowerCut);
    server_.reset();
    if (disk_.struck() == Fault::kPowerCut) {
      --power_cuts;
      ++tally_[fmt::format("power cuts while {}", doing)];
    } else if (disk_.struck() == Fault::kKill) {
      ++tally_["kills"];
    }
    disk_.Mend();
    ailing_ = false;
    passed_ += 1'000;
    for (Worker& worker : workers_) {
      if (dice_.OneIn(6)) worker.Die();
    }
  }
  Finish();
}

std::string_view Simulation::Live(Fault fault) {
  if (dice_.OneIn(4)) {
    disk_.Plan(fault, dice_.Below(kOpeningOperations));
    Start();
    return "opening";
  }
  Start();
  Check();
  const std::size_t choice = dice_.Below(40);
  if (choice == 0) {
    Ail();
    disk_.Plan(fault, dice_.Below(2 * kOpeningOperations));
    Require(Eventually([&] { return server_->Writes() || disk_.struck() != Fault::kNone; }),
            "writes did not come back");
    if (disk_.struck() != Fault::kNone) return "reopening after a failure";
    ailing_ = false;
  } else if (choice < 4) {
    disk_.Plan(fault, dice_.Below(kReindexingOperations));
    const Result<void> done = server_->Reindex();
    if (!done) Require(IsCrash(disk_.struck()), "reindexing failed: {}", done.error().message);
    return "reindexing";
  } else if (choice < 11) {
    for (std::size_t rounds = dice_.Below(12); rounds > 0; --rounds) Round();
    disk_.Plan(fault, dice_.Below(kClosingOperations));
    return "closing";
  } else {
    disk_.Plan(fault, dice_.Below(kWorkingOperations));
  }
  WorkUntilStruck();
  return "working";
}

void Simulation::Start() {
  auto server = Server::Start(disk_, passed_);
  if (server) {
    server_ = std::move(*server);
  } else {
    Require(IsCrash(disk_.struck()), "the store did not open: {}", server.error().message);
  }
}

void Simulation::Check() {
  ledger_.Check(server_->rig());
  CheckAgainstReplay();
  ++tally_["checks"];
}

void Simulation::CheckAgainstReplay() {
  const Answer verdict = server_->rig().Post("/v1/verify", "{}");
  Require(verdict["ok"].is_true(), "verify says {}", verdict.body);
  const std::vector<std::string> views = Views();
  const Result<void> done = server_->Reindex();
  if (!done) Require(false, "reindexing failed: {}", done.error().message);
  const std::vector<std::string> replayed = Views();
  for (std::size_t i = 0; i < views.size(); ++i) {
    Require(views[i] == replayed.at(i), "a view is {}, but a replay gives {}", views[i],
            replayed[i]);
  }
}

std::vector<std::string> Simulation::Views() {
  Rig& rig = server_->rig();
  const std::string list = MustGet(rig, "/v1/runs");
  std::vector<std::string> views = {list, MustGet(rig, "/v1/runs?status=running")};
  for (const json::Value run : json::Value(list)["runs"].Items()) {
    for (const char* route : {"", "/calls?limit=1000", "/transcript"}) {
      views.push_back(MustGet(rig, "/v1/runs/" + run["run"].String() + route));
    }
  }
  return views;
}

void Simulation::Round() {
  Rig& rig = server_->rig();
  if (dice_.OneIn(60)) {
    rig.Wait(31'000);  // Every lease expires.
    passed_ += 31'000;
  }
  if (dice_.OneIn(2)) {
    office_.Step(rig);
    desk_.Step(rig);
    rig.Wait(500);
    passed_ += 500;
  }
  std::vector<std::pair<std::optional<Request>, std::function<void(const Answer&)>>> clients;
  clients.reserve(workers_.size());
  for (Worker& worker : workers_) {
    clients.emplace_back(worker.Next(), [&worker](const Answer& answer) { worker.Take(answer); });
  }
  const std::string run = "/v1/runs/" + runs_[dice_.Below(runs_.size())];
  const std::string view = dice_.OneIn(4) ? run + "/transcript" : run;
  const auto read = [&](const std::string& target, std::function<void(const Answer&)> saw) {
    clients.emplace_back(Request{"GET", target}, [saw = std::move(saw)](const Answer& answer) {
      if (answer.status == 200) return saw(answer);
      Require(answer.code() == "no_such_run", "a read got {}", answer.body);
    });
  };
  read(ledger_.NextFeedPage(), [&](const Answer& page) { ledger_.SawFeedPage(page); });
  read(run + "/events?order=desc&limit=2",
       [&](const Answer& page) { ledger_.SawEvents(page["events"]); });
  read(view, [&](const Answer& answer) { ledger_.SawView(view, answer); });
  std::erase_if(clients, [](const auto& client) { return !client.first; });
  for (std::size_t i = 1; i < clients.size(); ++i) {
    std::swap(clients[i], clients[dice_.Below(i + 1)]);
  }

  std::vector<std::shared_ptr<Answer>> answers;
  disk_.Hold(!dice_.OneIn(4));
  for (const auto& [request, take] : clients) {
    answers.push_back(rig.Start(request->method, request->target, request->body));
    rig.Poll();
  }
  disk_.Hold(false);
  for (const auto& answer : answers) rig.Await(*answer);

  for (std::size_t i = 0; i < clients.size(); ++i) {
    const auto& [request, take] = clients[i];
    const Answer& answer = *answers[i];
    if (answer.status < 500) {
      take(answer);
      continue;
    }
    const bool excused = request->method == "POST" && (ailing_ || IsCrash(disk_.struck())) &&
                         (answer.code() == "outcome_unknown" || answer.code() == "disk_full");
    Require(excused, "{} {} got {}", request->method, request->target, answer.body);
    ++tally_["requests sent again after a 5xx"];
  }
}

void Simulation::WorkUntilStruck() {
  for (int rounds = 0; disk_.struck() == Fault::kNone; ++rounds) {
    Require(rounds < kRoundsMax, "nothing is written");
    Round();
  }
  // What the process has in memory must not show what it failed to sync.
  Round();
}

void Simulation::Ail() {
  constexpr std::array kAilments = {Fault::kIoError, Fault::kBlip, Fault::kNoSpace};
  ailing_ = true;
  disk_.Plan(kAilments.at(dice_.Below(kAilments.size())), dice_.Below(kWorkingOperations / 2));
  WorkUntilStruck();
  disk_.Mend();
  ++tally_["failing disks"];
}

void Simulation::Finish() {
  Start();
  Check();
  // The rivals leave first, so that no take-over follows the end of a run.
  for (Worker& worker : workers_) worker.WindDown(false);
  const auto work = [&] {
    for (int rounds = 0; !std::ranges::all_of(workers_, &Worker::finished); ++rounds) {
      Require(rounds < kRoundsMax, "the workers cannot finish");
      Round();
    }
  };
  work();
  for (std::size_t i = 0; i < workers_.size(); i += 2) workers_[i].WindDown(true);
  work();
  office_.Finish(server_->rig(), tally_);
  desk_.Finish(server_->rig(), tally_);
  Check();

  std::size_t calls = 0;
  for (const std::string& run : runs_) {
    const std::string page = MustGet(server_->rig(), "/v1/runs/" + run + "/calls?limit=1000");
    Step step = 0;
    for (const json::Value call : json::Value(page)["calls"].Items()) {
      Require(call["state"].is("done") && bank_.payments().contains(Payment(run, ++step)),
              "the payment of {} is missing", call.text());
      if (call["attempt"].Integer() > 1) ++tally_["payments that took several attempts"];
    }
    calls += step;
  }
  Require(calls == bank_.payments().size(), "{} calls made {} payments", calls,
          bank_.payments().size());
  const std::string results = MustGet(server_->rig(), "/v1/events?type=tool.result&limit=1000");
  for (const json::Value result : json::Value(results)["events"].Items()) {
    if (result["data"]["retry"] && !result["data"]["outcome"].is("done")) ++tally_["retries"];
  }
  tally_["payments"] += calls;
  tally_["acknowledged events"] += ledger_.acknowledged();
}

}  // namespace oncelog::test
