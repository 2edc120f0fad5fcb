//! What surrounds every page.

use maud::{DOCTYPE, Markup, html};
use sledger_report::printable;

use crate::{Address, Visit};

const SECTIONS: [(&str, &str); 4] = [("", "Overview"), ("jobs", "Jobs"), ("usage", "Usage"), ("waste", "Waste")];

fn document(title: &str, bar: Markup, main: Markup, footer: Markup) -> String {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) " · sledger" }
                link rel="icon" href="./icon.svg";
                link rel="stylesheet" href="./style.css";
                script src="./theme.js" {}
                script type="module" src="./chart.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header { .bar {
                    a.brand href="./" { img src="./icon.svg" alt="" width="22" height="22"; "sledger" }
                    (bar)
                    button #theme type="button" aria-label="Switch between light and dark" title="Light or dark" hidden { "◐" }
                } }
                main #main tabindex="-1" { (main) }
                footer { (footer) }
            }
        }
    };
    markup.into_string()
}

pub fn frame(visit: &Visit, title: &str, main: Markup) -> String {
    let Visit { address, viewer, clock, .. } = visit;
    let bar = html! {
        nav aria-label="Sections" {
            @for (page, name) in SECTIONS {
                a href=(address.beside(page)) aria-current=[(page == address.page).then_some("page")] { (name) }
            }
        }
        form.find action="./job" role="search" {
            input type="search" name="id" placeholder="Job id" aria-label="Go to a job by its id" required;
        }
        a.viewer href=(address.beside("user").with("user", viewer)) { (printable(viewer)) }
    };
    let main = html! {
        @if let Some(warning) = &visit.warning { p.notice role="status" { (warning) } }
        (main)
    };
    let offset = clock.local(clock.now).to_zoned_datetime(clock.zone.clone()).map(|now| now.strftime("%Z").to_string());
    let footer = html! {
        span {
            @if !visit.sees_all { "You see your own jobs, and those of accounts that you coordinate. " }
            @if let Ok(zone) = offset { "Times are in the server's zone (" (zone) "). " }
            "A dash means that a figure was not measured."
        }
        @if visit.may_sign_out { form method="post" action="./" { button name="token" value="" { "Sign out" } } }
    };
    document(title, bar, main, footer)
}

/// It is sent back to the address that was wanted.
pub fn sign_in(wanted: &Address, cause: Option<&str>) -> String {
    let main = html! {
        section.card.sign-in {
            h1 { "Sign in" }
            p { "Run " code { "sledger token" } " on the cluster, and paste what it prints." }
            @if let Some(cause) = cause { p.notice role="alert" { (sledger_report::human::sentence(cause)) } }
            form method="post" action=(wanted) {
                label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                button.primary { "Sign in" }
            }
        }
    };
    document("Sign in", html! { span.spacer {} }, main, html! {})
}
