#include "tests/support/rig.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>

#include "log/feed_cursor.h"
#include "log/memory_log.h"
#include "server/dispatch.h"
#include "tests/support/open_engine.h"

namespace oncelog::test {
namespace {

class TappedLog final : public log::Log {
 public:
  TappedLog(log::Log& inner, Tap& tap) : inner_(inner), tap_(tap) {}

  void Append(std::shared_ptr<const log::Batch> batch, Done done) override {
    if (tap_.append) return tap_.append(std::move(batch), std::move(done));
    inner_.Append(std::move(batch), std::move(done));
  }
  Result<std::optional<Event>> Get(std::string_view run, Seq seq) const override {
    ++tap_.events_read;
    return inner_.Get(run, seq);
  }
  Result<std::optional<Seq>> Find(std::string_view run, std::string_view id) const override {
    return inner_.Find(run, id);
  }
  Result<void> Read(std::string_view run, const log::Range& range,
                    const std::function<bool(const Event&)>& visit) const override {
    return inner_.Read(run, range, [&](const Event& event) {
      ++tap_.events_read;
      return visit(event);
    });
  }
  Result<std::string> FollowOnly(std::string_view cursor, const log::Selection& only,
                                 const FeedVisitor& visit) const override {
    return inner_.FollowOnly(cursor, only, [&](const Event& event, std::string_view place) {
      ++tap_.events_read;
      return visit(event, place);
    });
  }
  Result<std::optional<std::string>> GetEntry(std::string_view key) const override {
    return inner_.GetEntry(key);
  }
  Result<void> Scan(std::string_view prefix, std::string_view from,
                    const EntryVisitor& visit) const override {
    return inner_.Scan(prefix, from, visit);
  }

  Result<log::Position> PositionOf(const Event& event) const override {
    return inner_.PositionOf(event);
  }
  std::string CursorAt(log::Position position) const override { return inner_.CursorAt(position); }
  Result<std::uint64_t> CountAfter(std::string_view cursor) const override {
    return inner_.CountAfter(cursor);
  }
  log::Lineage lineage() const override { return inner_.lineage(); }
  Result<void> Health() const override { return inner_.Health(); }
  Result<void> Erase(const std::string& run, const std::vector<std::string>& prefixes) override {
    if (run == tap_.unerasable) return Fail(Code::kIo, "the disk is bad there");
    return inner_.Erase(run, prefixes);
  }
  Result<void> Scrub(const std::vector<std::string>& runs,
                     const std::vector<std::string>& prefixes) override {
    return inner_.Scrub(runs, prefixes);
  }
  Result<log::BackupInfo> Backup(const std::filesystem::path& directory,
                                 std::uint32_t keep) override {
    return inner_.Backup(directory, keep);
  }

 private:
  log::Log& inner_;
  Tap& tap_;
};

}  // namespace

struct Rig::Running {
  asio::io_context context{1};
  std::unique_ptr<service::Engine> engine;
};

Rig::Rig(recovery::Tools configured, std::shared_ptr<log::Log> shared, Millis later)
    : tools(std::move(configured)), log(shared ? std::move(shared) : log::NewMemoryLog()) {
  spdlog::set_level(spdlog::level::off);
  clock->Jump(later);
  Restart();
}

Rig::~Rig() = default;

void Rig::Restart(bool reindex) {
  running_ = std::make_unique<Running>();
  const auto open = [this](const log::Observer&) { return std::make_shared<TappedLog>(*log, tap); };
  auto engine = OpenEngine({open, {}, tools, cache_bytes, reindex, clock});
  if (!engine) throw std::runtime_error(engine.error().message);
  running_->engine = std::move(*engine);
}

std::span<const service::Feature* const> Rig::features() const {
  return running_->engine->features();
}

std::shared_ptr<Answer> Rig::Start(const std::string& method, const std::string& target,
                                   const std::string& body) {
  const auto request = std::make_shared<server::Request>();
  request->method = method;
  request->target = target;
  request->body = body;
  auto answer = std::make_shared<Answer>();
  asio::co_spawn(running_->context, server::Dispatch(*running_->engine, {}, *request),
                 [answer, request](const std::exception_ptr& thrown, server::Response response) {
                   if (thrown) std::rethrow_exception(thrown);
                   const auto header = Headers::value_type("Oncelog-Thinking", "dropped");
                   *answer = {response.status, std::move(response.body),
                              std::ranges::count(response.headers, header) > 0};
                 });
  return answer;
}

void Rig::Poll() {
  running_->context.restart();
  running_->context.poll();
}

void Rig::Await(const Answer& answer) {
  running_->context.restart();
  while (answer.status == 0) ONCELOG_ASSERT(running_->context.run_one() > 0);
}

Answer Rig::Send(const std::string& method, const std::string& target, const std::string& body) {
  const std::shared_ptr<Answer> answer = Start(method, target, body);
  Await(*answer);
  return *answer;
}

void Rig::Wait(Millis milliseconds) {
  clock->Pass(milliseconds);
  asio::co_spawn(running_->context, running_->engine->timer().RunOnce(),
                 [](const std::exception_ptr& thrown) {
                   if (thrown) std::rethrow_exception(thrown);
                 });
  running_->context.restart();
  running_->context.run();
}

std::string EventJson(std::string_view type, std::string_view data, std::string id) {
  static std::atomic<int> count = 0;
  if (id.empty()) id = fmt::format("e{}", ++count);
  return json::ObjectOf("id", id, "type", type, "data", json::Value(data));
}

std::string BatchJson(const std::vector<std::string>& events, Epoch epoch, std::string_view more) {
  return fmt::format(R"({{"epoch":{},"events":[{}]{}{}}})", epoch, fmt::join(events, ","),
                     more.empty() ? "" : ",", more);
}

}  // namespace oncelog::test
