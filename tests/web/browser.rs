//! Headless Chromium, through as much of WebDriver as the tests need.

use std::{
    io::{self, BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{PATIENCE, client};

pub struct Browser {
    driver: Child,
    url: String,
    _home: TempDir,
}

fn find(names: &[&str]) -> PathBuf {
    names.iter().find_map(|name| which::which(name).ok()).unwrap_or_else(|| {
        panic!("this test needs {} on the PATH; on Debian: apt-get install chromium chromium-driver", names[0])
    })
}

/// Gives chromedriver and its port, unless it has exited.
fn start_driver(home: &TempDir) -> Option<(Child, u16)> {
    let mut driver = Command::new(find(&["chromedriver"]));
    driver.arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path());
    let mut driver = driver.stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(driver.stdout.take().unwrap());
    let port = |line: String| line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok();
    let lines = (&mut output).lines().map_while(Result::ok);
    let Some(port) = lines.inspect(|line| eprintln!("{line}")).find_map(port) else {
        driver.wait().unwrap();
        return None;
    };
    thread::spawn(move || io::copy(&mut output, &mut io::sink()));
    Some((driver, port))
}

impl Browser {
    pub fn start() -> Self {
        let (binary, home) = (find(&["chromium", "chromium-browser"]), TempDir::new().unwrap());
        // It takes a port that is free for one of IPv4 and IPv6, and gives up if the other has that port in use.
        let (driver, port) = (0..3).find_map(|_| start_driver(&home)).expect("chromedriver did not start");

        let mut args = vec!["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1200,900"];
        args.extend(["--disable-background-networking", "--disable-component-update", "--disable-quic"]);
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let patience = PATIENCE.as_millis() as u64;
        let wanted = json!({
            "goog:chromeOptions": {"binary": binary, "args": args},
            "timeouts": {"script": 2 * patience},
        });
        let mut browser = Self { driver, url: format!("http://127.0.0.1:{port}/session"), _home: home };
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    pub fn go(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    /// Clicks what has this selector and this text, once it is there. A redraw in between makes it look again.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        loop {
            let found =
                self.until(&format!("all({selector:?}).find(it => usable(it) && it.textContent.includes({text:?}))"));
            match self.try_post(&format!("/element/{}/click", id_of(&found)), json!({})) {
                Err(error) if error["error"] == "stale element reference" => {}
                result => return drop(result.unwrap()),
            }
        }
    }

    /// A press of the mouse on the element, as the `count`th of a double or triple click.
    #[track_caller]
    pub fn press(&self, selector: &str, count: u8) {
        let area = self.until(&format!("all({selector:?}).find(usable)?.getBoundingClientRect().toJSON()"));
        let middle = |start: &str, size: &str| area[start].as_f64().unwrap() + area[size].as_f64().unwrap() / 2.0;
        for kind in ["mousePressed", "mouseReleased"] {
            let mut event = json!({"type": kind, "button": "left", "clickCount": count});
            event["x"] = json!(middle("x", "width"));
            event["y"] = json!(middle("y", "height"));
            self.devtools("Input.dispatchMouseEvent", event);
        }
    }

    pub fn devtools(&self, method: &str, params: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": method, "params": params}));
    }

    /// Opens a tab, goes to it, and gives its handle.
    pub fn new_tab(&self, url: &str) -> Value {
        let tab = self.post("/window/new", json!({"type": "tab"}))["handle"].take();
        self.switch_to(&tab);
        self.go(url);
        tab
    }

    pub fn switch_to(&self, tab: &Value) {
        self.post("/window", json!({"handle": tab}));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, text: &str) {
        let found = self.until(&format!("all({selector:?}).find(it => it.checkVisibility())"));
        self.post(&format!("/element/{}/value", id_of(&found)), json!({"text": text}));
    }

    /// Waits until one of the elements holds this text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        self.until(&format!("all({selector:?}).some(it => it.checkVisibility() && it.textContent.includes({text:?}))"));
    }

    /// Waits until the elements have exactly these texts.
    #[track_caller]
    pub fn shows(&self, selector: &str, texts: &[&str]) {
        let texts = json!(texts);
        self.until(&format!("JSON.stringify(all({selector:?}).map(it => it.textContent)) === JSON.stringify({texts})"));
    }

    pub fn eval(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// Tries the expression at each change of the page, until it is truthy.
    #[track_caller]
    pub fn until(&self, expression: &str) -> Value {
        let script = format!(
            "const [done] = arguments, all = selector => [...document.querySelectorAll(selector)];
             const usable = it => it.checkVisibility() && !it.disabled;
             const finish = result => {{ changes.disconnect(); done(result); }};
             const look = () => {{ const found = {expression}; if (found) finish({{found}}); }};
             const changes = new MutationObserver(look);
             changes.observe(document, {{subtree: true, childList: true, attributes: true, characterData: true}});
             setTimeout(() => finish({{page: document.body.innerText}}), {});
             look();",
            PATIENCE.as_millis()
        );
        let mut result = self.post("/execute/async", json!({"script": script, "args": []}));
        assert!(result["page"].is_null(), "never true: {expression}\n{}", result["page"].as_str().unwrap());
        result["found"].take()
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).unwrap()
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let mut response = client().post(format!("{}{path}", self.url)).send(body.to_string()).unwrap();
        let value = serde_json::from_reader::<_, Value>(response.body_mut().as_reader()).unwrap()["value"].take();
        if response.status().is_success() { Ok(value) } else { Err(value) }
    }
}

fn id_of(element: &Value) -> &str {
    element["element-6066-11e4-a52e-4f735466cecf"].as_str().unwrap()
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = client().delete(&self.url).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
