//! `sledger manual`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

const MAN_PAGES: &str = "man/man1";

/// Where each shell looks, below a `share` folder.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "sledger"),
    (Shell::Zsh, "zsh/site-functions", "_sledger"),
    (Shell::Fish, "fish/vendor_completions.d", "sledger.fish"),
];

#[derive(clap::Args)]
#[command(after_help = "The pages are named like sledger-sacct, so that none hides one of Slurm's.")]
pub struct Arguments {
    /// Such as /usr/local/share or ~/.local/share
    #[arg(value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
}

impl Arguments {
    pub fn write(self, command: clap::Command) -> Result<()> {
        self.write_all(command).with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    fn write_all(&self, mut command: clap::Command) -> std::io::Result<()> {
        let made = |name| {
            let folder = self.folder.join(name);
            fs::create_dir_all(&folder).map(|()| folder)
        };
        clap_mangen::generate_to(command.clone(), made(MAN_PAGES)?)?;
        for (shell, folder, name) in COMPLETIONS {
            // In memory first, since the generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "sledger", &mut script);
            fs::write(made(folder)?.join(name), script)?;
        }
        Ok(())
    }
}
