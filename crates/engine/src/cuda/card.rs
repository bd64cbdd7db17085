//! A card, with the modules that it has loaded.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::{Address, Capacity, Driver, Module, Nvidia, Result};

/// The modules that stay loaded when nothing uses them.
const MOST_MODULES: usize = 64;
/// A launch is watched without a pause for this long, as sleeping would add much to a short one.
const BRIEF: Duration = Duration::from_millis(5);

type Loading = Arc<OnceLock<Result<Arc<dyn Module>>>>;

#[derive(Clone)]
pub struct Card {
    pub(super) driver: Arc<dyn Driver>,
    /// By their source, the last used first.
    modules: Arc<Mutex<Vec<(String, Loading)>>>,
}

impl std::fmt::Debug for Card {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.capacity().name)
    }
}

impl Card {
    /// The card of that number. A process opens each once.
    pub fn open(ordinal: usize) -> Result<Self> {
        static OPEN: Mutex<Vec<(usize, Card)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().expect("opening does not panic");
        if let Some((_, card)) = open.iter().find(|(known, _)| *known == ordinal) {
            return Ok(card.clone());
        }
        let card = Card::new(Nvidia::open(ordinal, None)?);
        open.push((ordinal, card.clone()));
        Ok(card)
    }

    pub fn new(driver: impl Driver + 'static) -> Self {
        Card { driver: Arc::new(driver), modules: Arc::default() }
    }

    pub fn capacity(&self) -> &Capacity {
        self.driver.capacity()
    }

    /// Compiles and loads a source once, however many ask for it.
    pub fn load(&self, source: &str) -> Result<Arc<dyn Module>> {
        let mut modules = self.modules.lock().expect("no thread has panicked");
        let known =
            modules.iter().position(|(known, loading)| known == source && !matches!(loading.get(), Some(Err(_))));
        let entry = known.map_or_else(|| (source.to_owned(), Loading::default()), |index| modules.remove(index));
        let loading = entry.1.clone();
        modules.insert(0, entry);
        modules.truncate(MOST_MODULES);
        drop(modules);
        loading.get_or_init(|| self.driver.load(source)).clone()
    }

    /// Waits for the launches so far. Once they are no longer wanted, it raises the flag that they look at.
    pub fn wait(&self, flag: Address, is_wanted: &dyn Fn() -> bool) -> Result<()> {
        let (began, mut is_raised) = (Instant::now(), false);
        while !self.driver.is_idle()? {
            if began.elapsed() > BRIEF {
                if !is_raised && !is_wanted() {
                    self.driver.raise(flag)?;
                    is_raised = true;
                }
                std::thread::sleep((began.elapsed() / 200).min(BRIEF));
            }
        }
        Ok(())
    }
}
