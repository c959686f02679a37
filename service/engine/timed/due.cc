#include "service/engine/timed/due.h"

#include <spdlog/spdlog.h>
#include <set>

namespace oncelog::service {
namespace {

// False if it got nothing done.
bool ServePart(Engine& engine, Agenda& agenda, const std::string& name, const Serve& serve) {
  constexpr std::size_t kItemsAtOnce = 256;
  const auto taken = agenda.Take(engine.log(), name, "", engine.clock().Now(), kItemsAtOnce,
                                 [](std::string_view) { return true; });
  if (!taken) spdlog::warn("what is due cannot be read: {}", taken.error().message);
  if (!taken || taken->items.empty()) return false;
  const std::vector<Result<bool>> served = serve(taken->items);
  for (std::size_t i = 0; i < served.size(); ++i) {
    const std::string& run = taken->items[i].run;
    if (!served[i])
      spdlog::warn("run '{}': what was due failed, and is tried again: {}", run,
                   served[i].error().message);
    served[i] == true ? agenda.Return(run) : agenda.PutOff(run, engine.clock().Now());
  }
  return std::ranges::count(served, true, [](const Result<bool>& one) { return one == true; }) > 0;
}

std::vector<Result<bool>> DoDue(Engine& engine, const std::vector<Agenda::Item>& items) {
  std::vector<std::string> runs;
  std::ranges::transform(items, std::back_inserter(runs), &Agenda::Item::run);
  std::set<std::string> changed;
  const auto results = engine.runs().Perform(runs, [&](Transaction& transaction) {
    const Seq before = transaction.state().version;
    const Result<bool> unfinished = transaction.history().AwaitsImport(transaction.state());
    if (unfinished != false) return StatusOf(unfinished);
    Result<void> status = CallEach(engine.features(), &Feature::do_due, transaction);
    if (transaction.state().version != before) changed.insert(transaction.run());
    return status;
  });
  std::vector<Result<bool>> served;
  for (std::size_t i = 0; i < runs.size(); ++i)
    served.push_back(results[i] ? Result<bool>(changed.contains(runs[i])) : Fail(results[i]));
  return served;
}

}  // namespace

void ServeAgenda(Engine& engine, std::string name, Serve serve) {
  const auto agenda = std::make_shared<Agenda>();
  engine.OnDurable([agenda, name](const Staged& staged, const State&, const State&) {
    for (const log::Entry& entry : staged.batch.entries) {
      if (entry.key.starts_with(name)) agenda->Note(entry);
    }
  });
  engine.OnElsewhere([agenda](std::string_view, std::string_view) { agenda->ForgetFloors(); });
  engine.Every(engine.peers().look_again_ms(), Engine::kPeers, [agenda] {
    agenda->ForgetFloors();
    agenda->Wake();
  });
  const auto due = [&engine, agenda, name] {
    return agenda->MayHaveDue(name, engine.clock().Now());
  };
  const auto work = [&engine, agenda, name = std::move(name), serve = std::move(serve), due] {
    while (!engine.stopping() && due() && ServePart(engine, *agenda, name, serve)) {
    }
  };
  engine.Every(0, Engine::kDue, work, due);
}

void DoWhatFallsDue(Engine& engine) {
  ServeAgenda(engine, Key(index::kDue, ""), std::bind_front(DoDue, std::ref(engine)));
}

}  // namespace oncelog::service
