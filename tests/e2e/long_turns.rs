//! Turns whose requests are long enough to be put together from what earlier ones encoded.

use crate::support::*;

/// Reads that many files of 40 KB in each reply, and then answers.
fn reader(batches: &[usize]) -> Model {
    let read = |reply: Reply, _| reply.and("read", json!({ "path": "long.txt" }));
    let replies = batches.iter().map(|size| (0..*size).fold(say("On.").thinking("more"), read));
    Model::plays(Vec::from_iter(replies.chain([say("Read.")])))
}

fn world(api: Api, model: &Model) -> World {
    let world = World::bare();
    world.configure(&format!(
        "model = 'big/mock'\nbudget.repeats = 0\n[providers.big]\napi = '{api}'\nbase_url = '{}'\n\
         context_window = 100000000",
        model.url
    ));
    world.write("long.txt", format!("\"{}é\n", "x".repeat(96)).repeat(400) + "the end");
    world
}

fn counts(model: &Model, text: &str) -> Vec<usize> {
    model.requests().iter().map(|request| request.told().matches(text).count()).collect()
}

#[test]
fn each_request_holds_the_whole_conversation_and_only_the_latest_cache_marks() {
    for api in Api::ALL {
        let model = reader(&[1, 2, 1, 1, 1]);
        world(api, &model).run("read");
        assert_eq!(counts(&model, "the end"), [0, 1, 3, 4, 5, 6], "{api}");
        if api == Api::Messages {
            let last = model.request(5);
            let is_marked = |message: &Value| message.to_string().contains("cache_control");
            let marked = list(&last.body["messages"]).enumerate().filter(|(_, message)| is_marked(message));
            assert_eq!(Vec::from_iter(marked.map(|(index, _)| index)), [8, 10]);
        }
    }
}

#[test]
fn a_conversation_too_large_to_keep_encoded_is_sent_whole() {
    let model = reader(&[1, 220, 1, 1, 1]);
    world(Api::Chat, &model).run("read");
    assert_eq!(counts(&model, "the end"), [0, 1, 221, 222, 223, 224]);
}

#[test]
fn a_change_to_what_was_sent_earlier_reaches_the_model() {
    let model = reader(&[1; 6]);
    let world = world(Api::Chat, &model);
    world.extension(
        "once",
        r#"rouse.on("before_request", function(event)
          if #event.messages == 11 then
            event.messages[3].text = "changed"
            return { messages = event.messages }
          end
        end)"#,
    );
    world.run("read");
    assert_eq!(counts(&model, "changed"), [0, 0, 0, 0, 0, 1, 0]);
    assert_eq!(counts(&model, "the end"), [0, 1, 2, 3, 4, 4, 6]);
}
