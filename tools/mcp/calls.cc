// Which messages are ours, and how their requests wait, take turns and get their replies.
#include "tools/mcp/calls.h"

namespace oncelog::mcp {
namespace {

// A cancellation can cross the reply on its way.
constexpr Millis kCrossingMs = 100;

std::string IdKey(json::Value id) { return id ? json::Canonical(id, json::kByValue) : ""; }

}  // namespace

bool Calls::FromClient(json::Value message) {
  const json::Object members(message);
  const std::string method = members["method"].String();
  const std::string id = IdKey(members["id"]);
  const json::Value params = members["params"];
  const std::string task = method.starts_with("tasks/") ? params["taskId"].String() : "";
  Lock lock(mutex_);
  if (method == "notifications/cancelled") {
    if (const auto named = requests_.find(IdKey(params["requestId"])); named != requests_.end())
      named->second->cancelled = true;
    changed_.notify_all();
  }
  if (method == "tools/list") listings_.insert(id);
  if (method == "tasks/list" && !params["cursor"]) task_listings_.insert(id);
  if (method != "tools/call" && !tasks_.contains(task)) return false;

  // Any of these could get a tool run with no record, or one call the result of another.
  const auto same = requests_.find(id);
  const char* fault = id.empty() ? "it has no id" : nullptr;
  if (same != requests_.end() && same->second->HoldsItsId()) fault = "its id is in use";
  if (threads_ >= kOpenCallsMax) fault = "too many calls are under way";
  if (fault != nullptr) {
    lock.unlock();
    client_.Write(ErrorFor(members["id"], kInvalidRequest,
                           fmt::format("oncelog: {} was not passed on: {}", method, fault)));
    return true;
  }
  const std::shared_ptr<Request> request = requests_[id] = Admit(message);
  if (!task.empty()) {
    Spawn(request, [=, this] { FollowTask(*request, task); });
    return true;
  }
  const std::string key = client::ActionOf(
      params["name"], params["arguments"] ? params["arguments"] : json::Value("{}"));
  const std::shared_ptr<Request> before = std::exchange(actions_[key].latest, request).lock();
  request->beside =
      before && !before->cancelled && !before->answered && After(0) < before->in_time_until;
  Spawn(request, [this, request, key, ticket = actions_[key].tickets++] {
    InTurn(key, ticket, [&](Action& action) { Serve(*request, key, action); });
  });
  changed_.notify_all();
  return true;
}

bool Calls::FromServer(json::Value message) {
  const json::Object members(message);
  Lock lock(mutex_);
  if (members["method"].is("notifications/tools/list_changed")) tools_.clear();
  if (members["method"].is("notifications/tasks")) {
    const std::string task = members["params"]["taskId"].String();
    if (!tasks_.contains(task) || !members["params"]["result"]) return false;
    const std::shared_ptr<Request> news = Admit(message);
    Spawn(news, [=, this] { FinishTask(*news, task, news->text); });
    return true;
  }
  if (members["method"]) return false;
  const std::string id = IdKey(members["id"]);
  if (task_listings_.erase(id) > 0) {
    lock.unlock();
    return ListTasks(message);
  }
  if (listings_.erase(id) > 0) {
    for (const json::Value tool : members["result"]["tools"].Items())
      tools_[tool["name"].String()] = tool.text();
  }
  const auto found = requests_.find(id);
  if (found == requests_.end() || !found->second->sent || found->second->reply) return false;
  const std::shared_ptr<Request> request = found->second;
  request->reply = message.text();
  if (request->on_late_reply)
    Spawn(request, std::bind_front(request->on_late_reply, *request->reply));
  changed_.notify_all();
  return true;
}

void Calls::ClientGone() {
  const Lock lock(mutex_);
  client_gone_ = true;
  changed_.notify_all();
}

void Calls::ServerGone() {
  const Lock lock(mutex_);
  server_gone_ = true;
  changed_.notify_all();
}

void Calls::Drain(Deadline deadline) {
  Lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return threads_ == 0; });
}

std::shared_ptr<Calls::Request> Calls::Admit(json::Value message) {
  return std::make_shared<Request>(
      Request{std::string(message.text()), After(options_.deliver_within_ms)});
}

void Calls::Spawn(const std::shared_ptr<Request>& request, std::function<void()> serve) {
  ++threads_;
  std::thread([this, request, serve = std::move(serve)] {
    serve();
    const Lock lock(mutex_);
    const auto held = requests_.find(IdKey((*request)["id"]));
    const bool expects_more = request->on_late_reply && !request->reply;
    if (held != requests_.end() && held->second == request && !expects_more) requests_.erase(held);
    --threads_;
    changed_.notify_all();
  }).detach();
}

std::uint64_t Calls::TicketFor(const std::string& key) {
  const Lock lock(mutex_);
  return actions_[key].tickets++;
}

void Calls::InTurn(const std::string& key, std::uint64_t ticket,
                   const std::function<void(Action&)>& work) {
  Lock lock(mutex_);
  Action& action = actions_[key];
  changed_.wait(lock, [&] { return action.serving == ticket; });
  lock.unlock();
  work(action);
  lock.lock();
  if (++action.serving == action.tickets && !action.open && action.owed.empty())
    actions_.erase(key);
  changed_.notify_all();
}

std::optional<std::string> Calls::Exchange(Request& request, std::string line,
                                           const Upstream::About& about, Deadline deadline) {
  // So a cancellation either stops it here, or follows it to the server.
  const bool written = server_.Write(
      std::move(line),
      [&] {
        const Lock lock(mutex_);
        return request.sent = !request.cancelled && !server_gone_;
      },
      about);
  Lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] {
    return !written || request.reply || request.cancelled || server_gone_;
  });
  return request.reply;
}

void Calls::Write(Request& request, const std::string& line) {
  client_.Write(line, [&] {
    const Lock lock(mutex_);
    return request.answered = !request.cancelled;
  });
}

void Calls::Deliver(Request& request, const std::string& line, const Permit& call, Action& action) {
  bool counts = false;
  std::uint64_t tickets = 0;
  const bool written = client_.Write(line, [&] {
    const Lock lock(mutex_);
    counts = !client_gone_;
    tickets = action.tickets;
    return request.answered = !request.cancelled;
  });
  if (!written || !counts || After(0) > request.in_time_until) return;
  Lock lock(mutex_);
  changed_.wait_until(lock, After(kCrossingMs), [&] {
    return request.cancelled || client_gone_ || action.tickets > tickets;
  });
  if (request.cancelled) return;
  lock.unlock();
  action.owed.clear();
  ledger_.Deliver(call["call"]);
}

}  // namespace oncelog::mcp
