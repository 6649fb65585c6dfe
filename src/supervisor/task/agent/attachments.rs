//! Images that the user's words name as `@chart.png`, or as `@"my chart.png"`.

use std::path::{Path, PathBuf};

use crate::acp::Image;
use crate::run::{Assignment, StepStatus};
use crate::supervisor::recorder::Recorder;
use crate::text::one_line;

const EXTENSIONS: &[&str] = &["png", "jpg", "jpeg", "gif", "webp"];
/// The lowest limit among the model providers.
const LARGEST_IMAGE: u64 = 5 << 20;

fn named_images(words: &str) -> Vec<&str> {
    let starts = words.match_indices('@').filter(|(at, _)| !words[..*at].ends_with(char::is_alphanumeric));
    let names = starts.filter_map(|(at, _)| match words[at + 1..].strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => Some(
            words[at + 1..].split(char::is_whitespace).next()?.trim_end_matches(['.', ',', ')', ':', ';', '?', '!']),
        ),
    });
    let is_image =
        |name: &&str| name.rsplit_once('.').is_some_and(|(_, end)| EXTENSIONS.contains(&end.to_lowercase().as_str()));
    names.filter(is_image).take(20).collect()
}

fn read_image(assignment: &Assignment, name: &str, home: Option<&Path>) -> Result<Image, &'static str> {
    let path = name.strip_prefix("~/").zip(home).map_or(PathBuf::from(name), |(below, home)| home.join(below));
    let path =
        [&assignment.workspace, &assignment.project].map(|top| top.join(&path)).into_iter().find(|it| it.is_file());
    let path = path.ok_or("there is no such file")?;
    if path.metadata().is_ok_and(|metadata| metadata.len() > LARGEST_IMAGE) {
        return Err("it is larger than 5 MiB");
    }
    std::fs::read(path).ok().and_then(Image::new).ok_or("it is not a PNG, JPEG, GIF or WebP image")
}

/// The feed says of each whether it went along.
pub fn attach_images(recorder: &mut Recorder, words: &str, home: Option<&Path>, takes_images: bool) -> Vec<Image> {
    let mut images = Vec::new();
    for name in named_images(words) {
        let image = if takes_images {
            read_image(&recorder.run().assignment, name, home)
        } else {
            Err("this agent takes no images")
        };
        let (status, summary) = match image.map(|image| images.push(image)) {
            Ok(()) => (StepStatus::Ok, format!("Attached {name}")),
            Err(reason) => (StepStatus::Failed, format!("Did not attach {name}: {reason}")),
        };
        recorder.report(status, one_line(&summary, 200));
    }
    images
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_marked_image_files_are_named() {
        let words = "See @a.PNG, @src/a.py and @\"my shot.jpg\" but not icon@2x.png or b.png";
        assert_eq!(super::named_images(words), ["a.PNG", "my shot.jpg"]);
    }
}
