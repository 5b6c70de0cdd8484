//! Plan usage: from the real Codex, from replies, and when it runs out.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

/// 20:00 UTC on a Sunday.
pub const SUNDAY_EVENING: i64 = 1_900_008_000;
pub const STATUSLINE: &str = "set laststatus=2 statusline=%f%=%{%v:lua.require'rouse'.statusline()%}";

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn window(used: u32, minutes: u32, reset_at: i64) -> Value {
    json!({ "used_percent": used, "limit_window_seconds": minutes * 60, "reset_after_seconds": 60, "reset_at": reset_at })
}

/// Signs the real Codex in to a loopback backend that reports the two usage windows. All other traffic from
/// Codex is sent to that backend too.
pub fn codex(world: &mut World, windows: [Value; 2]) -> Arc<Mutex<[Value; 2]>> {
    let windows = Arc::new(Mutex::new(windows));
    let current = windows.clone();
    let Backend { url } = Backend::new(move |_, path, _| {
        let [primary, secondary] = current.lock().clone();
        let limit = json!({ "allowed": true, "limit_reached": false, "primary_window": primary, "secondary_window": secondary });
        if path == "/backend-api/wham/usage" {
            (200, json!({ "plan_type": "plus", "rate_limit": limit }))
        } else {
            (404, json!({}))
        }
    });
    let config = format!(
        "chatgpt_base_url = '{url}/backend-api'\nopenai_base_url = '{url}/v1'\ncli_auth_credentials_store = 'file'\n\
         analytics.enabled = false\nfeatures.plugins = false\nfeatures.apps = false"
    );
    let tokens = json!({ "id_token": "e30.e30.fake", "access_token": "FAKE-access", "refresh_token": "FAKE-refresh", "account_id": "fake" });
    world.write("../home/.codex/config.toml", config);
    world.write(
        "../home/.codex/auth.json",
        json!({ "auth_mode": "chatgpt", "last_refresh": "2099-01-01T00:00:00Z", "tokens": tokens })
            .to_string(),
    );
    for name in ["CODEX_REFRESH_TOKEN_URL_OVERRIDE", "HTTPS_PROXY"] {
        world.set(name, &url);
    }
    world.set("NO_PROXY", "127.0.0.1");
    windows
}

#[test]
fn the_statusline_shows_what_the_real_codex_reports_and_follows_turns() {
    let model = Model::plays([]);
    let mut world = World::with(&model, "usage.codex = true");
    let windows = codex(&mut world, [window(32, 300, SUNDAY_EVENING), window(14, 10080, SUNDAY_EVENING)]);
    let credentials = world.read("../home/.codex/auth.json");
    let neovim = Neovim::start(&world);
    neovim.command(STATUSLINE);
    neovim.shows("Codex used 5h:32% (resets Sun 8:00 PM) 7d:14%");
    assert_eq!(neovim.text("require('rouse').usage()[1].windows[2].minutes"), "10080");
    neovim.command("vsplit | vsplit");
    neovim.shows("5h:32% 7d:14%").lacks("Codex used");

    *windows.lock() = [window(91, 10080, SUNDAY_EVENING), window(75, 300, SUNDAY_EVENING)];
    neovim.command("only | set statusline= | lua require('rouse').setup({ clock = 24 })");
    neovim.command("Agent hello");
    neovim.shows("✓ done · sandbox · 5h:75% 7d:91%");
    let expected = "Codex used %#RouseUsageHigh#5h:75%%%* (resets Sun 20:00) %#RouseUsageCritical#7d:91%%%* (resets Sun 20:00)";
    assert_eq!(neovim.text("require('rouse').statusline()"), expected);
    let in_section = neovim.text("require('rouse').statusline({ reset = '%#Section#' })");
    assert_eq!(in_section, expected.replace("%*", "%#Section#"));
    neovim.text("require('rouse').statusline({ narrow = 200 })").has("5h:75").lacks("resets");

    neovim.command("AgentUsage");
    neovim
        .shows("Codex (plus)")
        .has("5h   ███████████████░░░░░  75%  resets Sun 20:00")
        .has("1k    90%    $0.00  hello: hello");
    world.rouse(&["usage"]).ok().has("7d   ██████████████████░░  91%  resets Sun 20:00").has("1010    90%");
    let report: Value = serde_json::from_str(&world.rouse(&["usage", "--json"]).ok()).unwrap();
    assert_eq!(
        (&report["limits"][0]["plan"], &report["agents"][0]["cache_hit_rate"]),
        (&json!("plus"), &json!(0.9))
    );
    assert_eq!(world.read("../home/.codex/auth.json"), credentials);
}

#[test]
fn a_lone_weekly_window_is_read_again_when_it_resets_and_goes_with_the_sign_in() {
    let mut world = World::bare();
    world.configure("usage.codex = true");
    let windows = codex(&mut world, [window(60, 10080, now() + 5), Value::Null]);
    let neovim = Neovim::start(&world);
    neovim.command(STATUSLINE);
    neovim.shows("Codex used 7d:60% (resets ");
    *windows.lock() = [window(0, 10080, SUNDAY_EVENING), Value::Null];
    neovim.shows("Codex used 7d:0% (resets Sun");

    *windows.lock() = [json!("nonsense"), Value::Null];
    until_shown("stale", || world.rouse(&["usage"]).ok());
    neovim.shows("8:00 PM) stale");
    std::fs::remove_file(world.root.join("home/.codex/auth.json")).unwrap();
    until_shown("not signed in", || world.rouse(&["usage"]).ok());
    neovim.until("require('rouse').statusline() == ''");
}

#[test]
fn a_broken_codex_delays_nothing_and_only_checkhealth_mentions_it() {
    let cases = [
        ("'absent'", "is not installed"),
        ("'yes', 'nonsense'", "Codex"),
        ("'sleep', '600'", "did not answer"),
    ];
    for (command, why) in cases {
        let model = Model::plays([]);
        let world = World::with(&model, &format!("usage.codex_command = [{command}]"));
        let neovim = Neovim::start(&world);
        neovim.command(STATUSLINE);
        neovim.command("Agent hello");
        neovim.shows("✓ done");
        assert_eq!(world.is_running("sleep 600"), why == "did not answer");
        assert_eq!(neovim.text("require('rouse').statusline()") + &neovim.notes(), "");
        neovim.command("checkhealth rouse");
        until_shown("No usage figures from Codex", || neovim.buffer("checkhealth")).has(why);
    }
}

#[test]
fn headers_and_events_of_replies_are_read_too() {
    let plan = say("a")
        .header("x-codex-primary-used-percent", "12.4")
        .header("x-codex-primary-window-minutes", "300");
    let plan =
        plan.header("x-codex-secondary-used-percent", "0").header("x-codex-secondary-window-minutes", "0");
    let rate = plan
        .header("x-ratelimit-limit-tokens", "200")
        .header("x-ratelimit-remaining-tokens", "150")
        .header("x-ratelimit-reset-tokens", "6m0s");
    let update = json!({ "type": "codex.rate_limits", "rate_limits": { "primary": { "used_percent": 50, "window_minutes": 60 } } });
    let model = Model::plays([rate, events([update, json!({ "type": "response.completed" })])]);
    let world = World::on(Api::Responses, &model, "");
    let neovim = Neovim::start(&world);
    neovim.command(STATUSLINE);
    world.run("one");
    neovim.shows("Codex used 5h:12% · responses used tok:25% (resets ");
    world.run("two");
    neovim.shows("Codex used 1h:50%");
}

#[test]
fn at_a_plans_limit_the_agent_sleeps_and_carries_on_or_switches_model() {
    let spent = |reset: Value| {
        refuse(429, json!({ "type": "usage_limit_reached", "resets_at": reset, "resets_in_seconds": 2 }))
    };
    let model =
        Model::plays([spent(Value::Null), say("awake"), spent(json!(SUNDAY_EVENING)), say("switched")]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent one");
    neovim.shows("Asleep until");
    neovim.shows("awake");
    assert!((model.request(1).arrived - model.request(0).arrived).as_secs() >= 1);

    neovim.command("Agent two");
    neovim.shows("Asleep until Sun");
    neovim.choose(&["messages/listed", "high"]);
    neovim.command("AgentModel");
    neovim.shows("switched").has("messages/listed · high");
    neovim.menus().has("chat/listed").has("100k").lacks("embedding");
    assert_eq!(model.requests().len(), 4);
}
