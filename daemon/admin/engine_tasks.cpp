#include "daemon/admin/engine_tasks.hpp"

namespace allot::server {

void after_drain(core::Core& core, const Reply& reply, core::Core::Task task) {
  core.post([reply, task = std::move(task)](engine::Engine& engine) {
    if (engine.context.recorder.writer().health() != log::Health::ok) {
      return reply(failure("unavailable", engine.context.recorder.writer().health_message()));
    }
    engine.journals.after_drain([&engine, reply, task] {
      try {
        task(engine);
      } catch (const Refused&) {
        reply(failure_for_current_exception());
      }
    });
  });
}

std::uint32_t open_quota(engine::Engine& engine, const std::string& name) {
  const engine::Registry::Opened opened = engine.registry.open(name);
  if (opened.code == shm::ResultCode::bad_name)
    throw Refused("invalid", "not a quota's name: " + *config::name_problem(name));
  if (opened.code == shm::ResultCode::unknown_quota)
    throw Refused("unknown_quota", "no quota or template matches " + name);
  if (opened.code != shm::ResultCode::ok)
    throw Refused("table_full",
                  "no room for another quota; raise `max_memory` in [segment], or `max_quotas` if it is set");
  return opened.quota;
}

}  // namespace allot::server
