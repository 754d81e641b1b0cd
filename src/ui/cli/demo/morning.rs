//! The demo's second half: results land in a batch, and more items leave something of each kind.

use serde_json::Value;

use super::{Demo, Finding, ITEMS};
use crate::base::error::{Context, Error, Result};
use crate::ui::output;

const MORE_ITEMS: &str = "\
- [ ] SHOP-1: Take a discount code at the checkout
  Customers enter a code, and get that many percent off. An unknown code changes nothing.
- [ ] SHOP-2: Show prices in the customer's currency
- [ ] SHOP-3: Make the total faster for large carts
- [ ] SHOP-4: Add the page on installing
- [ ] SHOP-5: Let the check run for longer
- [ ] SHOP-6: Print receipts on the label printer
- [ ] SHOP-7: Raise the version for the next release
";

impl Demo {
    pub(super) fn morning(&mut self) -> Result<Vec<Finding>> {
        output::note("-------- accepting the results");
        let checks =
            || std::fs::read_to_string(self.home.state().join("checks")).unwrap_or_default().len();
        let before = checks();
        let decided = self.list("accept", &["--all"])?;
        let (landed, checks) =
            (decided.iter().filter(|it| it["ok"] == true).count(), checks() - before);

        output::note("-------- seven harder items");
        let backlog = self.repo.join("todo.md");
        let items = std::fs::read_to_string(&backlog).map(|text| text + MORE_ITEMS);
        items.and_then(|text| std::fs::write(&backlog, text)).cannot("add to the backlog")?;
        self.git.run(&["commit", "-qam", "Add more items", "--no-gpg-sign"])?;
        self.list("run", &[])?;
        let waiting = self.list("review", &[])?;
        let entry = |id: &str| waiting.iter().find(|it| it["id"] == id).unwrap_or(&Value::Null);
        let (asked, weakened) = (entry("SHOP-2"), entry("SHOP-3"));
        let [question, flag] = [&asked["summary"], &weakened["flags"][0]["kind"]]
            .map(|it| it.as_str().unwrap_or("nothing"));
        Ok(vec![
            (
                landed == ITEMS,
                format!("{landed} results landed through the merge queue, with {checks} checks"),
            ),
            (asked["kind"] == "question", format!("the agent of SHOP-2 asks: {question}")),
            (
                flag == "tests_changed",
                format!("SHOP-3 passes only because it weakened a test, and is held for {flag}"),
            ),
        ])
    }

    /// What a command prints, if that is a list.
    fn list(&self, subcommand: &str, args: &[&str]) -> Result<Vec<Value>> {
        if self.interrupts.take() > 0 {
            return Err(Error::failed("the demo was interrupted"));
        }
        let output =
            self.tenure(subcommand).args(args).spawn().and_then(|it| it.wait_with_output());
        let output = output.cannot(format_args!("run `tenure {subcommand}`"))?;
        Ok(serde_json::from_slice(&output.stdout).unwrap_or_default())
    }
}
